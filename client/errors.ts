import { InputError } from "../shared/input-error.ts";

/** The cluster refused a request, and changed nothing. */
export class RequestRejected extends InputError {
  override name = "RequestRejected";

  constructor(
    readonly reason: string,
    /** Such as `spec.user`; empty if no one field is at fault. */
    readonly field = "",
  ) {
    super(field === "" || reason.startsWith(field) ? reason : `${field}: ${reason}`);
  }
}

export class UnknownJob extends InputError {
  override name = "UnknownJob";

  constructor(
    readonly jobId: string,
    tenant: string,
  ) {
    super(`tenant ${tenant} has no job ${jobId}; "berth queue --all" lists its jobs`);
  }
}

/** A request was sent, and no result was seen in time. It may still take effect. */
export class NoAnswer extends Error {
  override name = "NoAnswer";
}
