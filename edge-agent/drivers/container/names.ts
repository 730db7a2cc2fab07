import type { DriverJob } from "../driver.ts";

export function containerName({ key }: Pick<DriverJob, "key">): string {
  return `berth-${key}`;
}

/**
 * Where a tenant's committed image is kept. The tenant ends the name, and has no dot in it, so no choice of
 * `image` reaches another's; and podman, which matches short names by their end, never takes it for `image`.
 */
export function tenantImage(tenant: string, image: string): string {
  const [, repository = image, tag = "latest"] = /^(.*):([^:/]+)$/.exec(image) ?? [];
  const plain = /^[a-z0-9]+(-+[a-z0-9]+)*$/.test(tenant);
  const owner = plain ? `-${tenant}` : `_${Buffer.from(tenant).toString("hex")}`;
  return `localhost/${repository.replace(/^localhost\//, "").replace(":", "-")}.berth${owner}:${tag}`;
}
