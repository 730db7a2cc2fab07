import { createHash } from "node:crypto";
import * as z from "zod";

export const DEFAULT_CLUSTER = "berth";

/** It has no `_`, which ends it in resource names: no cluster's IAM wildcard matches another cluster's names. */
export const ClusterName = z.string().regex(/^[a-z][a-z0-9-]{0,19}$/, {
  error: "must be 1 to 20 lower-case letters, digits and -, starting with a letter",
});

/** IAM tags that the shared policies read, so that one policy serves every host or every tenant. */
export const TAGS = { host: "berth:host", queue: "berth:queue", tenant: "berth:tenant" } as const;

export const stackName = (cluster: string) => `Berth-${cluster}`;
export const hostQueuePrefix = (cluster: string) => `${cluster}_host_`;
export const busyQueuePrefix = (cluster: string) => `${cluster}_facts_`;

/** Outside `berth/`, where jobs' secrets are kept by default. */
export const deploymentParameter = (cluster: string) => `/berth-clusters/${cluster}`;

/** IAM names are global, so they carry the region. */
export const hostRolePrefix = (cluster: string, region: string) => `${cluster}_${region}_`;

/** IAM names ignore case and hold 64 characters; the hash keeps any two hosts apart. */
export function hostRoleName(cluster: string, region: string, host: string): string {
  const hash = createHash("sha256").update(host).digest("hex").slice(0, 12);
  const start = `${hostRolePrefix(cluster, region)}${host}`.slice(0, 64 - hash.length - 1);
  return `${start}-${hash}`;
}
