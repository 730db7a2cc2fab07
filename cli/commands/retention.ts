import type { Command } from "commander";
import { type RetentionStatus, readRetention, setRetention } from "../../infra/admin/retention.ts";
import { InputError } from "../../shared/input-error.ts";
import { MINUTE_MS, parseDuration } from "../../shared/units.ts";
import { exactDuration } from "../../shared/written-values.ts";
import { asOperator } from "../operator.ts";
import { printJson, printLines } from "../terminal.ts";

const WHAT = "see or set how long jobs are kept";

function parseKeep(text: string): number | null {
  if (text === "forever") return null;
  const ms = parseDuration(text);
  if (ms >= MINUTE_MS) return ms;
  throw new InputError('finished jobs are kept for at least 1m; to keep them all, write "forever"');
}

function print({ keepMs, includesPreUpgrade, upgradedAt }: RetentionStatus): void {
  const upgrade = upgradedAt === null ? "now" : new Date(upgradedAt).toISOString();
  const lines =
    keepMs === null
      ? ["Finished jobs are kept for ever."]
      : [
          `A job and its stored output expire ${exactDuration(keepMs)} after it ends. Its accounts stay.`,
          includesPreUpgrade
            ? "That includes jobs that ended before the upgrade."
            : `If the cluster was upgraded, jobs that ended before ${upgrade} are kept; --include-pre-upgrade lets those expire too.`,
        ];
  printLines(lines);
}

export function define(command: Command): void {
  command
    .command("show", { isDefault: true })
    .description("Show how long finished jobs are kept")
    .option("--json", "print JSON")
    .action(async ({ json }: { json?: boolean }) =>
      (json ? printJson : print)(await asOperator(WHAT, ({ link }) => readRetention(link.store))),
    );

  command
    .command("set")
    .description("Set how long finished jobs are kept. Those that are already older expire at once, for good")
    .argument("<duration>", 'counted from the end of a job, such as 30d, or "forever" (at first: 90d)')
    .option("--include-pre-upgrade", "also expire jobs that ended before this cluster's Berth had expiry")
    .action(async (text: string, flags: { includePreUpgrade?: true }) => {
      const change = { keepMs: parseKeep(text), includesPreUpgrade: flags.includePreUpgrade === true };
      await asOperator(WHAT, async ({ link }) => {
        await setRetention(link.store, change);
        print(await readRetention(link.store));
      });
    });
}
