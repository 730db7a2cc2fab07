import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { splitWords } from "../../../client/job-input/words.ts";
import { mayTouch } from "../../../client/ownership.ts";
import { scriptBytes } from "../../../events/job-spec.ts";
import { ACCESS_DENIED } from "../../../events/notices.ts";
import { InputError } from "../../../shared/input-error.ts";
import { DEFAULT_CLUSTER_NAME } from "../../../shared/slurm-variables.ts";
import { printLines, writeBytes } from "../../terminal.ts";
import { ExactError } from "../command.ts";
import { clusterNameOf, INVALID_JOB, UNREACHABLE, withCluster } from "../view/cluster.ts";
import { VERSION_LINE } from "../view/flags.ts";
import { parseJobName } from "../view/job-ids.ts";
import { complain } from "../view/output.ts";
import { findTargets } from "../view/targets.ts";
import { CONTROLS } from "./control.ts";
import type { ScontrolFlags } from "./flags.ts";
import { hostListCommand } from "./host-lists.ts";
import { keyword } from "./keyword.ts";
import { create, remove } from "./reservations.ts";
import { pingLine, show } from "./show.ts";
import { update } from "./update.ts";

type Command = (words: string[], flags: ScontrolFlags) => Promise<number>;

async function ping(_: string[], { clusters }: ScontrolFlags): Promise<number> {
  let name: string = DEFAULT_CLUSTER_NAME;
  try {
    await withCluster("scontrol: error", clusters, (client) => {
      name = clusterNameOf(client);
      return client.link.store.pools.within(["pools"]);
    });
  } catch (error) {
    if (error instanceof ExactError && error.message.includes(UNREACHABLE))
      printLines([pingLine(name, "DOWN")]);
    throw error;
  }
  printLines([pingLine(name, "UP")]);
  return 0;
}

async function write([what, word = "", path]: string[], { clusters }: ScontrolFlags): Promise<number> {
  if (!keyword(what, { "batch|_script": true })) throw new ExactError(`invalid write argument:${what}`);
  const name = parseJobName(word);
  const lead = "job script retrieval failed";
  const [spec] = await withCluster(lead, clusters, async (client) => {
    const jobs = (await findTargets(client, name ? [name] : []))[0]?.jobs ?? [];
    if (!jobs.every((job) => mayTouch(client)(job, true))) throw new ExactError(`${lead}: ${ACCESS_DENIED}`);
    return client.specsOf(jobs.slice(0, 1), { script: true });
  });
  if (!spec?.script) throw new ExactError(`${lead}: ${spec ? "Job script not specified" : INVALID_JOB}`);
  if (path === "-") return writeBytes("stdout", scriptBytes(spec.script)).then(() => 0);
  const file = path ?? `slurm-${word}.sh`;
  writeFileSync(file, scriptBytes(spec.script));
  printLines([`batch script for job ${word} written to ${file}`]);
  return 0;
}

async function version(): Promise<number> {
  printLines([VERSION_LINE]);
  return 0;
}

const WITH_ARGUMENTS: Record<string, Command> = {
  "sho|w": show,
  "u|pdate": update,
  "wr|ite": write,
  "cr|eate": create,
  "del|ete": remove,
  ...CONTROLS,
};
const ALONE: Record<string, Command> = { "pi|ng": ping, "vers|ion": version };

/** Slurm's commands for its daemons, and for what Berth has other commands or no counterpart for. */
const ABSENT = `abort cancel_reboot completing listpids notify pidinfo reboot reconfigure schedloglevel
  setdebug setdebugflags shutdown takeover token top`.split(/\s+/);

async function runCommand([word = "", ...rest]: readonly string[], flags: ScontrolFlags): Promise<number> {
  const command = keyword(word, WITH_ARGUMENTS);
  if (command && rest.length === 0) throw new ExactError(`too few arguments for keyword:${word}`);
  const found = command ?? keyword(word, ALONE);
  if (found) return found(rest, flags);
  if (ABSENT.includes(word))
    throw new InputError(`Berth's scontrol has no ${word}; "scontrol --help" lists its commands`);
  throw new ExactError(`invalid keyword: ${word}`);
}

/** With no command, it reads one from each line of stdin. */
export async function runCommands(words: readonly string[], flags: ScontrolFlags): Promise<number> {
  if (words.length > 0) return runCommand(words, flags);
  const prompt = () => process.stdin.isTTY && process.stdout.write("scontrol: ");
  let status = 0;
  prompt();
  for await (const line of createInterface({ input: process.stdin })) {
    if (/^\s*(quit|exit)\s*$/.test(line)) break;
    try {
      const words = splitWords(line, "command");
      if (words.length > 0)
        status = ((await hostListCommand(words)) ?? (await runCommand(words, flags))) || status;
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      for (const text of error.message.split("\n")) complain(text);
      status = 1;
    }
    prompt();
  }
  return status;
}
