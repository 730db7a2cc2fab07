export interface Verdict {
  /** Jobs still run with a `warn`. A `skip` could not be checked from here. */
  status: "ok" | "warn" | "fail" | "skip";
  detail: string;
}

export interface Finding extends Verdict {
  name: string;
}

const verdict =
  (status: Verdict["status"]) =>
  (detail: string): Verdict => ({ status, detail });

export const ok = verdict("ok");
export const warn = verdict("warn");
export const fail = verdict("fail");
export const skip = verdict("skip");
