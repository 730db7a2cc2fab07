import * as z from "zod";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Bytes, Count } from "../shared/topology.ts";
import { HostName, PoolName, Reason, Time, Version } from "./names.ts";

/** A list of this many names fits in one event, and the pool's record of them in one item. */
export const MAX_INSTANCES = 1000;

/** The provider's name for the instances of one type, such as an Auto Scaling group's. */
export const GroupName = z.string().regex(/^[A-Za-z0-9][\w.-]{0,254}$/, {
  error: "must be 1 to 255 letters, digits, ., _ and -, starting with a letter or digit",
});

/** The hardware that the provider says an instance of this type has. */
export const InstanceShape = onFirstUse(() =>
  z.object({
    cpus: Count.min(1).max(4096),
    threadsPerCore: Count.min(1).max(8).default(1),
    memoryBytes: Bytes.min(1),
    gpus: Count.max(64).default(0),
    gpuModel: z.string().max(128).default(""),
    labels: z.record(z.string(), z.string()).default({}),
    drivers: z.array(z.string()).default([]),
  }),
);
export type InstanceShape = z.infer<typeof InstanceShape>;

const ofGroup = z.object({ version: Version, provider: z.string(), pool: PoolName, group: GroupName });

/**
 * The whole desired state of a group. A provider ignores it if it has already acted on a higher `sequence`.
 */
export const CapacityWanted = ofGroup.extend({
  sequence: Count,
  /** Instances to end. None has a job, or will ever get one. */
  release: z.array(HostName),
  /**
   * How many instances to have once the released ones have ended. A provider never ends others to reach this
   * number.
   */
  instances: Count,
  shape: InstanceShape,
  /** When the oldest of the instances not yet reported was asked for; null if there is none. */
  askedAt: Time.nullable(),
});
export type CapacityWanted = z.infer<typeof CapacityWanted>;

export const HostIdle = ofGroup.extend({ host: HostName });

/** A provider's answer to a `Capacity Wanted`, once it has acted on it. */
export const CapacityReport = z.object({
  group: GroupName,
  sequence: Count,
  /** The host name of every instance in the group, including those that are still booting. */
  instances: z.array(HostName).max(2 * MAX_INSTANCES),
  /** Why the provider cannot start the remaining instances. The pool then tries its next type. */
  unavailable: Reason.nullable().default(null),
  /** The group is being given up. Its instances get no more jobs, and each is released once it is empty. */
  dropped: z.boolean().optional(),
});
export type CapacityReport = z.infer<typeof CapacityReport>;
