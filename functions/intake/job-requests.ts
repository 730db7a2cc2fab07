import type { JobRef } from "../../events/names.ts";
import type { Request } from "../../events/requests.ts";
import type { Sender } from "../../events/routing.ts";
import { parseTaskId } from "../../shared/job-array.ts";
import type { RequestOutcome } from "../../store/job-record.ts";
import type { Control } from "../control.ts";
import { type Action, applyControl, change } from "../jobs/controls.ts";
import { changeJobs } from "../jobs/follow-up.ts";
import { Refusal, refuseIfExpired, tenantOf } from "./refusal.ts";
import { checkPriority, tenantRecord } from "./submit.ts";

async function noSuchJob({ store }: Control, ref: JobRef): Promise<Refusal> {
  await refuseIfExpired(store, ref);
  const { jobId } = ref;
  const task = parseTaskId(jobId);
  return new Refusal(
    "jobId",
    task
      ? `no task ${jobId} has started; one that waits can be cancelled, or changed through its array, ${task.arrayId}`
      : `there is no job ${jobId}`,
  );
}

export async function controlJob(
  control: Control,
  sender: Sender,
  request: Request<"Suspend Job">,
  kind: RequestOutcome["kind"],
  action: Action,
): Promise<void> {
  const ref = { tenant: tenantOf(sender, request), jobId: request.jobId };
  const asked = { id: request.requestId, kind, requestedAt: request.requestedAt };
  const [result] = await changeJobs(control, [
    { ref, change: (job) => applyControl(job, asked, action, control.now()) },
  ]);
  if (!result?.after) throw await noSuchJob(control, ref);
}

export async function changeJob(
  control: Control,
  sender: Sender,
  request: Request<"Change Job">,
): Promise<void> {
  const ref = { tenant: tenantOf(sender, request), jobId: request.jobId };
  const { priority } = request.change;
  if (priority !== undefined && sender.role === "tenant") {
    checkPriority(await tenantRecord(control, ref.tenant), priority, "change.priority");
  }
  const stored = await control.store.specs.get(ref);
  if (!stored) throw await noSuchJob(control, ref);
  await controlJob(
    control,
    sender,
    request,
    "change",
    change(request.requestId, stored.value.spec, request.change),
  );
}
