import type { Command } from "commander";
import { JobState } from "../../shared/job-state.ts";
import type { JobFilter } from "../client/listing.ts";
import { parseChoice, parseList, within } from "../job-input/values.ts";

export interface FilterFlags extends Pick<JobFilter, "user" | "pool" | "host" | "name" | "array"> {
  state?: JobState[];
}

/** As squeue prints them. */
const SLURM_CODES = new Map<string, JobState>([
  ["PD", "PENDING"],
  ["CF", "STARTING"],
  ["R", "RUNNING"],
  ["S", "SUSPENDED"],
  ["CD", "COMPLETED"],
  ["F", "FAILED"],
  ["CA", "CANCELLED"],
  ["TO", "TIMEOUT"],
  ["OOM", "OUT_OF_MEMORY"],
  ["NF", "NODE_FAIL"],
]);

function parseStates(text: string, earlier: JobState[] = []): JobState[] {
  const names = JobState.options.map((state) => state.toLowerCase());
  const read = (name: string) =>
    SLURM_CODES.get(name.toUpperCase()) ?? JobState.parse(parseChoice(name, names).toUpperCase());
  return [...earlier, ...within("--state", () => parseList(text).map(read))];
}

export function defineFilterFlags(command: Command): Command {
  return command
    .option("-s, --state <LIST>", "only jobs in these states, such as pending,held or PD,R", parseStates)
    .option("-u, --user <NAME>", "only this Unix user's")
    .option("-p, --pool <NAME>", "only this pool's")
    .option("-w, --host <NAME>", "only those placed on this host")
    .option("--name <GLOB>", "only those with a name like this")
    .option("--array <ID>", "only this array and its tasks");
}

export function filterOf({ state, user, pool, host, name, array }: FilterFlags): JobFilter {
  return { states: state, user, pool, host, name, array };
}
