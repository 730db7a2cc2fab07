export interface CheckResult {
  /** `warn` means that jobs can still run. `skip` means that the check could not be made from here. */
  status: "ok" | "warn" | "fail" | "skip";
  detail: string;
}

export interface Finding extends CheckResult {
  name: string;
}

const result =
  (status: CheckResult["status"]) =>
  (detail: string): CheckResult => ({ status, detail });

export const ok = result("ok");
export const warn = result("warn");
export const fail = result("fail");
export const skip = result("skip");
