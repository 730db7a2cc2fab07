import * as z from "zod";
import { firstFault } from "../../events/explain.ts";
import { JobId, RequestId, TenantName, VERSION } from "../../events/names.ts";
import { REQUESTS, type Request, type RequestType } from "../../events/requests.ts";
import { type Sender, senderOf, userOf } from "../../events/routing.ts";
import { LIMITS } from "../../shared/limits.ts";
import { nearest, quoted, redact, shorten } from "../../shared/text.ts";
import type { Control } from "../control.ts";
import { holdAsOperator, holdBack, release, releaseAsUser, resume, suspend } from "../jobs/controls.ts";
import { awaitOutput } from "../jobs/output-news.ts";
import { followEvents } from "../notify/feed.ts";
import { publishKey } from "../secrets/cluster-key.ts";
import { readScript } from "../secrets/stored-script.ts";
import { callHosts, signalStep } from "../steps/requests.ts";
import { cancelJob } from "./cancel.ts";
import { asProvider, reportCapacity } from "./capacity-requests.ts";
import { drainHost, removeHost, runOperation, undrainHost } from "./host-requests.ts";
import { changeJob, controlJob, requeueJob, signalJob } from "./job-requests.ts";
import { checkOwnership, Denial } from "./ownership.ts";
import { removeQuota, setQuota } from "./quota-requests.ts";
import { Refusal, tenantOf } from "./refusal.ts";
import { removeReservation, setReservation } from "./reservations.ts";
import { submitJob } from "./submit.ts";

export interface IncomingEvent {
  source: string;
  "detail-type": string;
  detail: unknown;
}

type UseCases = {
  [T in RequestType]: (control: Control, sender: Sender, request: Request<T>) => Promise<void>;
};

const USE_CASES: UseCases = {
  "Submit Job": (control, sender, request) =>
    submitJob(control, tenantOf(sender, request), request, userOf(sender)),
  "Publish Key": publishKey,
  "Read Script": (control, sender, request) => readScript(control, tenantOf(sender, request), request),
  "Follow Events": followEvents,
  "Cancel Job": cancelJob,
  "Suspend Job": (...given) => controlJob(...given, "pause", suspend),
  "Resume Job": (...given) => controlJob(...given, "pause", resume),
  "Hold Job": (control, sender, request) =>
    controlJob(
      control,
      sender,
      request,
      "hold",
      sender.role === "operator" && request.by !== undefined ? holdAsOperator(request.by) : holdBack,
    ),
  "Release Job": (control, sender, request) =>
    controlJob(control, sender, request, "hold", sender.role === "operator" ? release : releaseAsUser),
  "Call Hosts": callHosts,
  "Signal Step": signalStep,
  "Await Output": (control, sender, request) => awaitOutput(control, tenantOf(sender, request), request),
  "Signal Job": signalJob,
  "Requeue Job": requeueJob,
  "Change Job": changeJob,
  "Drain Host": drainHost,
  "Undrain Host": undrainHost,
  "Remove Host": removeHost,
  "Set Quota": setQuota,
  "Remove Quota": removeQuota,
  "Set Reservation": setReservation,
  "Remove Reservation": removeReservation,
  "Run Operation": runOperation,
  "Report Capacity": reportCapacity,
};

const SCHEMAS: { [T in RequestType]: z.ZodType<Request<T>> } = REQUESTS;

function isRequestType(type: string): type is RequestType {
  return Object.hasOwn(REQUESTS, type);
}

async function carryOut<T extends RequestType>(
  control: Control,
  sender: Sender,
  type: T,
  detail: unknown,
): Promise<void> {
  const parsed = SCHEMAS[type].safeParse(detail);
  if (!parsed.success) {
    const { field, message } = firstFault(parsed.error);
    throw new Refusal(field, message);
  }
  await checkOwnership(control, sender, parsed.data);
  return USE_CASES[type](control, sender, parsed.data);
}

const ifValid = (schema: z.ZodString) => schema.nullable().catch(null);

/** As much of a malformed request as will let its sender find the rejection. */
const Salvage = z
  .object({ requestId: ifValid(RequestId), jobId: ifValid(JobId), tenant: ifValid(TenantName) })
  .catch({ requestId: null, jobId: null, tenant: null });

async function reject(
  control: Control,
  sender: Sender,
  event: IncomingEvent,
  refusal: Refusal,
): Promise<void> {
  const { field, message } = refusal;
  const named = Salvage.parse(event.detail);
  const tenant = sender.role === "tenant" ? sender.tenant : named.tenant;
  const requestId = named.requestId ?? named.jobId;
  const reason = shorten(redact(message), LIMITS.reasonLength);
  const rejection = {
    requestId,
    requestType: event["detail-type"],
    field,
    reason,
    ...(refusal instanceof Denial && { denied: true }),
    at: control.now(),
  };
  control.log.info({ tenant, ...rejection }, "request rejected");
  if (requestId !== null) await control.store.rejections.put({ tenant, requestId }, rejection);
  await control.bus.publish([
    { type: "Request Rejected", detail: { version: VERSION, tenant, ...rejection } },
  ]);
}

/**
 * Carries out one request from the bus, or rejects it. It throws only where trying again could help. `permit` may
 * refuse a request that its sender could otherwise make.
 */
export async function intake(
  control: Control,
  event: IncomingEvent,
  permit?: () => Promise<void>,
): Promise<void> {
  const sender = senderOf(event.source) ?? asProvider(event.source, event["detail-type"], event.detail);
  if (!sender) return control.log.warn({ source: event.source }, "event from no tenant or operator ignored");
  const type = event["detail-type"];
  try {
    if (!isRequestType(type)) {
      throw new Refusal(
        "detail-type",
        `${quoted(type)} is not a request; the nearest is "${nearest(type, Object.keys(REQUESTS))}"`,
      );
    }
    await permit?.();
    await carryOut(control, sender, type, event.detail);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    await reject(control, sender, event, error);
  }
}
