import { createInterface } from "node:readline";
import type { BerthClient } from "../../../client/client.ts";
import { NotYourJob, RequestRejected } from "../../../client/errors.ts";
import { mayTouch } from "../../../client/ownership.ts";
import type { Signal } from "../../../events/names.ts";
import { ACCESS_DENIED } from "../../../events/notices.ts";
import { mapLimited } from "../../../shared/batches.ts";
import { InputError } from "../../../shared/input-error.ts";
import { parseSignal, signalNumber } from "../../../shared/signals.ts";
import { outliveOwnJobsStop } from "../../own-job.ts";
import { safe } from "../../terminal.ts";
import { ExactError } from "../command.ts";
import { INVALID_JOB, withCluster } from "../view/cluster.ts";
import { readCommandLine } from "../view/flags.ts";
import { type JobName, parseJobName, splitJobList } from "../view/job-ids.ts";
import { complain } from "../view/output.ts";
import { byTenant } from "../view/tenants.ts";
import { filterOf } from "./filter.ts";
import { SCANCEL_FLAGS, type ScancelFlags } from "./flags.ts";
import { filteredOrders, namedOrders, type Order } from "./orders.ts";

function parseName(word: string): JobName {
  const name = parseJobName(word);
  if (name) return name;
  throw new InputError(`Invalid job id ${word}`);
}

function signalOf(text: string): Signal {
  try {
    return parseSignal(text);
  } catch {
    throw new ExactError(`Unknown job signal: ${text}`);
  }
}

async function confirmed(orders: readonly Order[], signal: Signal | undefined): Promise<Order[]> {
  const answers = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  const chosen: Order[] = [];
  for (const order of orders) {
    const { label, job } = order;
    if (job && order.ids.length > 0)
      process.stdout.write(
        safe(
          `${signal ? "Signal" : "Cancel"} job_id=${label} name=${job.name} partition=${job.pool} [y/n]? `,
        ),
      );
    if (order.ids.length === 0 || /^y/i.test((await answers.next()).value ?? "")) chosen.push(order);
  }
  await answers.return?.();
  return chosen;
}

function send(
  client: BerthClient,
  id: string,
  step: string | undefined,
  signal: Signal | undefined,
  flags: ScancelFlags,
): Promise<unknown> {
  if (step !== undefined && /^\d+$/.test(step))
    return signal ? client.signalStep(id, Number(step), signal) : client.cancelStep(id, Number(step));
  const isBatch = step === "batch" || flags.batch !== undefined;
  return client.signal(id, signal ?? "KILL", {
    target: flags.full === undefined ? (isBatch ? "batch" : "steps") : "all",
  });
}

/** Returns the exit status. As in Slurm, it is no fault to cancel a job that has ended or is unknown. */
async function carryOut(
  client: BerthClient,
  given: readonly Order[],
  signal: Signal | undefined,
  flags: ScancelFlags,
): Promise<number> {
  const isVerbose = flags.verbose !== undefined;
  const cancels = ({ step }: Order) =>
    step === undefined &&
    (signal ?? "KILL") === "KILL" &&
    (!signal || (flags.batch ?? flags.full) === undefined);
  let status = 0;
  const fail = (order: Order, cause: string, counts: boolean) => {
    if (counts) status = 1;
    if (flags.quiet === undefined && (counts || isVerbose))
      complain(
        `scancel: error: Kill job error on job ${order.step === undefined ? "" : "step "}id ${order.label}: ${cause}`,
      );
  };
  const isAllowed = mayTouch(client);
  const orders = given.filter((order) => {
    const { job, ids } = order;
    if (!job || ids.length === 0 || isAllowed(job, flags.user !== undefined)) return true;
    fail(order, ACCESS_DENIED, true);
    if (!client.config.user && flags.quiet === undefined)
      complain(`berth: it belongs to ${job.user}; if you mean it, add -u ${job.user}`);
    return false;
  });
  for (const order of orders) {
    const what = order.step === undefined ? `job ${order.label}` : `step ${order.label}.${order.step}`;
    if (isVerbose)
      complain(`scancel: ${signal ? `Signal ${signalNumber(signal)} to` : "Terminating"} ${what}`);
    if (order.ids.length > 0) continue;
    fail(
      order,
      order.job && cancels(order) ? "Job/step already completing or completed" : INVALID_JOB,
      !cancels(order),
    );
  }
  // Those that wait go first, so that none starts in the room that the running ones leave.
  for (const hasStarted of [false, true]) {
    const some = orders.filter((order) => cancels(order) && Boolean(order.job?.startedAt) === hasStarted);
    await byTenant(client, some, (own, theirs) => own.cancelAll(theirs.flatMap(({ ids }) => ids)));
  }
  const signals = orders
    .filter((order) => !cancels(order))
    .flatMap((order) => order.ids.map((id) => ({ order, id })));
  await mapLimited(signals, ({ order, id }) =>
    send(client.forTenant(order.job?.tenant ?? client.config.tenant), id, order.step, signal, flags).catch(
      (error: unknown) => {
        if (!(error instanceof RequestRejected)) throw error;
        const cause = order.step === undefined ? error.message : INVALID_JOB;
        fail(order, error instanceof NotYourJob ? ACCESS_DENIED : cause, true);
      },
    ),
  );
  return status;
}

export async function run(args: string[]): Promise<number> {
  const line = readCommandLine("scancel [OPTIONS] [JOB[_INDEX][.STEP]...]", SCANCEL_FLAGS, args);
  if (!line) return 0;
  const { flags, operands } = line;
  const [names, filter] = [operands.flatMap(splitJobList).map(parseName), filterOf(flags)];
  const signal = flags.signal === undefined ? undefined : signalOf(flags.signal);
  if (names.length === 0 && !filter) throw new InputError("No job identification provided");
  const lead = names[0]
    ? `scancel: error: Kill job error on job id ${names[0].written}`
    : "slurm_load_jobs error";
  outliveOwnJobsStop();
  return withCluster(lead, flags.clusters, async (client) => {
    const onlyStarted = (signal ?? "KILL") !== "KILL";
    const found = filter
      ? await filteredOrders(client, names, filter, onlyStarted)
      : await namedOrders(client, names);
    // A filter such as --name or --state would otherwise draw a refusal for each job of everyone else.
    const isAllowed = mayTouch(client);
    const isAimed = names.length > 0 || flags.user !== undefined;
    const orders = found.filter(({ job }) => isAimed || !job || isAllowed(job));
    return carryOut(
      client,
      flags.interactive === undefined ? orders : await confirmed(orders, signal),
      signal,
      flags,
    );
  });
}
