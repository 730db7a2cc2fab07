import type { BerthClient } from "../../client/client.ts";
import type { JobDraft } from "../../client/job-input/draft.ts";
import { draftOfFlags, SBATCH_FLAGS } from "../../client/job-input/slurm/flags.ts";
import { SlurmRefusal } from "../../client/job-input/slurm/refusal.ts";
import { sbatchJob } from "../../client/job-input/slurm/sbatch-job.ts";
import { currentSubmitter } from "../../client/job-input/submitter.ts";
import { type Flag, getopt, type ReadFlag } from "../../shared/getopt.ts";
import { DEFAULT_CLUSTER_NAME } from "../../shared/slurm-variables.ts";
import { withClient } from "../connect.ts";
import { printLines } from "../terminal.ts";
import { SLURM_VERSION } from "./command.ts";
import { asPrintedBy, submitAsSlurm, warnAs } from "./submit.ts";

const HELP: Flag = { names: ["help", "usage"], short: "h" };
const VERSION: Flag = { names: ["version"], short: "V" };

/** These are about the command, whichever component they stand in. */
const COMMAND_FLAGS = ["wrap", "wait", "parsable", "quiet", "test-only", "ignore-pbs", "clusters"];

const warn = warnAs("sbatch");

/** A lone colon separates the components of a heterogeneous job. */
function readArguments(args: string[]) {
  const components: ReadFlag<Flag>[][] = [];
  for (let rest = args; ; ) {
    const { read, operands } = getopt(rest, [...SBATCH_FLAGS, HELP, VERSION], { stopAtOperand: true });
    const isForCommand = ({ flag }: ReadFlag<Flag>) => COMMAND_FLAGS.includes(flag.names?.[0] ?? "");
    components.push(read.filter((each) => !isForCommand(each)));
    components[0]?.push(...read.filter(isForCommand));
    if (operands[0] !== ":") return { components, operands };
    rest = operands.slice(1);
  }
}

/** The cluster's name, if `--clusters` was given, since Slurm then prints it beside the job's number. */
function namedCluster({ clusters }: JobDraft, isTyped: boolean, client: BerthClient): string | undefined {
  const name = client.config.name ?? DEFAULT_CLUSTER_NAME;
  if (!clusters || clusters.includes(name) || clusters.includes("all")) return clusters && name;
  const list = clusters.join(",");
  if (isTyped) {
    throw new SlurmRefusal(`No cluster '${list}' known by database. This one is called '${name}'.`, {
      text: `'${list}' can't be reached now, or it is an invalid entry for --cluster.  Use 'sacctmgr list clusters' to see available clusters.`,
    });
  }
  warn(`--clusters=${list} is ignored: the job goes to this cluster, which is called ${name}`);
  return name;
}

async function sbatch(args: string[]): Promise<number> {
  const { components, operands } = readArguments(args);
  const asked = components.flat().find(({ flag }) => flag === HELP || flag === VERSION)?.flag;
  if (asked) {
    printLines(
      asked === VERSION ? [`slurm ${SLURM_VERSION}`] : (await import("./sbatch-help.ts")).SBATCH_HELP,
    );
    return 0;
  }
  const [first, ...hetComponents] = components.map((read) => draftOfFlags(read, warn));
  const { job, settings } = await sbatchJob(
    { ...first, ...(hetComponents[0] && { hetComponents }) },
    operands,
    currentSubmitter(),
    warn,
  );
  return withClient(async (client) => {
    const cluster = namedCluster(settings, first?.clusters !== undefined, client);
    if (settings.testOnly) return (await import("./test-only.ts")).sayIfItCanRun("sbatch", client, job);
    const { id, number } = await submitAsSlurm(client, job);
    const line = settings.parsable
      ? `${number}${cluster ? `;${cluster}` : ""}`
      : `Submitted batch job ${number}${cluster ? ` on cluster ${cluster}` : ""}`;
    if (!settings.quiet) printLines([line]);
    return settings.wait ? (await import("./batch-exit.ts")).waitAsSlurm(client, id) : 0;
  });
}

export function run(args: string[]): Promise<number> {
  return sbatch(args).catch((error: unknown) => {
    throw asPrintedBy("sbatch", "Batch job submission failed", error);
  });
}
