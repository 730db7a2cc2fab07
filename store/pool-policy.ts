import * as z from "zod";
import { Label } from "../events/batch-fields.ts";
import { TenantName, UserName } from "../events/names.ts";
import { LIMITS } from "../shared/limits.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Bytes, Count } from "../shared/topology.ts";

const allowed = (name: z.ZodType<string>) => z.array(name).max(LIMITS.allowedNames).nullish();

/** What a pool gives to its jobs and asks of them. A field that is null or absent sets nothing. */
export const PoolPolicy = onFirstUse(() =>
  z.object({
    /** For a job that names no time limit. Without it, such a job gets `maxTimeMs`. */
    defaultTimeMs: Count.min(1).nullish(),
    maxTimeMs: Count.min(1).nullish(),
    defaultMemoryPerCpuBytes: Bytes.min(1).nullish(),
    /** How long all of a job's GPUs may be idle before it is warned, and before it is cancelled. */
    idleGpuWarnMs: Count.min(1).nullish(),
    idleGpuEndMs: Count.min(1).nullish(),
    /** Who may submit. A job must be on each list that the pool has. */
    users: allowed(UserName),
    accounts: allowed(Label),
    tenants: allowed(TenantName),
  }),
);
export type PoolPolicy = z.infer<typeof PoolPolicy>;
