import type { DriverJob } from "../driver.ts";

export function containerName({ key }: Pick<DriverJob, "key">): string {
  return `berth-${key}`;
}

export const MEMBER_LABEL = "berth.member";

/** Every container that podman runs for the member has this label, whether it is the job's own or a step's. */
export function memberLabel({ key }: Pick<DriverJob, "key">): string {
  return `${MEMBER_LABEL}=${key}`;
}

/**
 * The name under which a tenant's committed image is kept. The tenant comes last and contains no dot, so no
 * choice of `image` can name another tenant's. podman matches short names by their end, so it never mistakes
 * this for `image`.
 */
export function tenantImage(tenant: string, image: string): string {
  const [, repository = image, tag = "latest"] = /^(.*):([^:/]+)$/.exec(image) ?? [];
  const plain = /^[a-z0-9]+(-+[a-z0-9]+)*$/.test(tenant);
  const owner = plain ? `-${tenant}` : `_${Buffer.from(tenant).toString("hex")}`;
  return `localhost/${repository.replace(/^localhost\//, "").replace(":", "-")}.berth${owner}:${tag}`;
}

/** Whether `tenantImage` could have given this name. */
export function isTenantImage(name: string): boolean {
  return /^localhost\/.*\.berth[-_][^./:]+:[^:/]+$/.test(name);
}

/** Only a job that Docker runs has this directory. */
export function dockerDirectory({ directory }: Pick<DriverJob, "directory">): string {
  return `${directory}/docker`;
}
