import { type Command, Option } from "commander";
import * as z from "zod";
import type { BerthClient } from "../../client/client.ts";
import { checked } from "../../infra/admin/checked.ts";
import { countDeadLetters } from "../../infra/admin/dead-letters.ts";
import { readDeployment } from "../../infra/admin/deployment.ts";
import { DeadLetterKind } from "../../infra/admin/deployment-record.ts";
import { type DeadLetter, redrive } from "../../infra/admin/redrive.ts";
import { InputError } from "../../shared/input-error.ts";
import { plural, shorten } from "../../shared/text.ts";
import { asOperator } from "../operator.ts";
import { columns, note, printJson, printLines, safe } from "../terminal.ts";

interface Flags {
  dryRun?: boolean;
  discard?: boolean;
  limit: string;
  json?: boolean;
}

function table(letters: DeadLetter[]): string[] {
  const rows = letters.map(({ kind, sentAt, outcome, reason, body }) => [
    kind,
    new Date(sentAt).toISOString(),
    outcome,
    shorten(safe(reason ?? body), 200),
  ]);
  return columns([["KIND", "SENT", "OUTCOME", "DETAIL"], ...rows]);
}

async function run({ config }: BerthClient, names: string[], flags: Flags): Promise<void> {
  const kinds = names.length
    ? names.map((name) => checked("kind", DeadLetterKind, name))
    : DeadLetterKind.options;
  const limit = checked("--limit", z.coerce.number().int().min(1).max(100_000), flags.limit);
  if (config.name === undefined) {
    throw new InputError(
      "a local cluster has nothing to replay; what failed is listed in $BERTH_HOME/local/dead-letters.jsonl",
    );
  }
  const deployment = await readDeployment(config);
  const action = flags.dryRun ? "list" : flags.discard ? "discard" : "replay";
  const letters = await redrive(config, deployment, { kinds, action, limit });
  if (flags.json) printJson(letters);
  else if (letters.length > 0) printLines(table(letters));
  else note("there are no dead letters");

  // Some may be left: a run stops at its limit, and a FIFO queue hides the rest of a group while its first
  // messages are being read.
  for (const { kind, count } of await countDeadLetters(config, deployment)) {
    const seen = letters.filter((letter) => letter.kind === kind).length;
    if (kinds.includes(kind) && count > seen)
      note(`SQS counts about ${plural(count, "dead letter")} of ${kind}`);
  }
  if (letters.some(({ outcome }) => outcome === "kept")) process.exitCode = 1;
}

export function define(command: Command): void {
  command
    .description(
      "Replays messages that failed too often. One that fails again is kept, and the exit status is 1.",
    )
    .argument("[kind...]", `${DeadLetterKind.options.join(", ")} (default: all)`)
    .option("--dry-run", "only list them")
    .addOption(new Option("--discard", "delete them without replaying").conflicts("dryRun"))
    .option("--limit <count>", "the most to take of each kind", "1000")
    .option("--json", "print each message and what became of it")
    .action((names: string[], flags: Flags) =>
      asOperator("replay dead letters", (client) => run(client, names, flags)),
    );
}
