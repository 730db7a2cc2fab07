import type { JobDraft } from "../../../client/job-input/draft.ts";
import { ALLOCATION_FLAGS, draftOfFlags } from "../../../client/job-input/slurm/flags.ts";
import { slurmJob } from "../../../client/job-input/slurm/job.ts";
import { currentSubmitter } from "../../../client/job-input/submitter.ts";
import type { JobStatus } from "../../../events/job-status.ts";
import { withClient } from "../../connect.ts";
import { awaitAllocation, FAILURE, informer, variablesOf } from "../allocation.ts";
import type { CommandContext } from "../context.ts";
import { asPrintedBy, warnAs } from "../submit.ts";
import type { Component } from "./command-line.ts";
import { readOptions } from "./options.ts";
import { runStep } from "./run-step.ts";

type Components = [Component, ...Component[]];

/** sbatch has these too, but under srun they concern only the step. */
const STEP_FLAGS = /^(container-.*|export|propagate|(cpu|gpu)-freq|mem-bind|network|no-kill|profile)$/;

const warn = warnAs("srun");

function draftOf({ given }: Component): JobDraft {
  const read = [...given].flatMap(([name, { value }]) => {
    const flag = ALLOCATION_FLAGS.find(({ names }) => names.includes(name));
    return flag && !STEP_FLAGS.test(name) ? [{ flag, value }] : [];
  });
  return draftOfFlags(read, warn);
}

/** The job has the time limit, and --immediate has been honoured, so the step must not apply them again. */
function forStep({ given, argv }: Component): Component {
  return { argv, given: new Map([...given].filter(([name]) => name !== "time" && name !== "immediate")) };
}

async function allocateAndRun(context: CommandContext, [first, ...others]: Components): Promise<number> {
  const hetComponents = others.length > 0 ? others.map(draftOf) : undefined;
  const job = slurmJob(
    "srun",
    { ...draftOf(first), hetComponents, command: first.argv },
    currentSubmitter(),
    warn,
  );
  const immediateSeconds = readOptions(first, context.env).patienceSeconds || undefined;
  return withClient(async (client) => {
    if (first.given.has("test-only"))
      return (await import("../test-only.ts")).sayIfItCanRun("srun", client, job);
    const request = { command: "srun", job, immediateSeconds, quiet: first.given.has("quiet") } as const;
    const { status, release } = await awaitAllocation(context, client, request);
    let exitCode = 1;
    let ended: JobStatus | null;
    try {
      Object.assign(context.env, variablesOf(client, job, status));
      exitCode = await runStep(context, await client.runningJob(status.id), [
        forStep(first),
        ...others.map(forStep),
      ]);
    } finally {
      ended = await release(exitCode);
    }
    if (exitCode !== 0 || !ended || ended.state === "COMPLETED") return exitCode;
    // A program may exit 0 when it is told to stop, but its work is not done.
    informer(context, { command: "srun" })(`error: job ${ended.number} ended ${ended.state}`);
    return 1;
  });
}

/** Runs srun outside a job: it allocates one for its step, and ends the job with the step's exit status. */
export function runInNewJob(context: CommandContext, components: Components): Promise<number> {
  return allocateAndRun(context, components).catch((error: unknown) => {
    throw asPrintedBy("srun", FAILURE.srun, error);
  });
}
