import * as z from "zod";
import { GroupName, InstanceShape, MAX_INSTANCES } from "../events/capacity.ts";
import { HostName, Time } from "../events/names.ts";
import { HostOffer } from "../shared/host-offer.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Count } from "../shared/topology.ts";
import { MINUTE_MS } from "../shared/units.ts";

export const InstanceType = z.object({
  group: GroupName,
  shape: InstanceShape,
  hourlyCost: z.number().min(0),
});
export type InstanceType = z.infer<typeof InstanceType>;

/** In `sender`, stands for the instance's name. */
export const HOST_IN_SENDER = "{host}";

/** The operator's rules for a pool's instances. */
export const BurstSettings = onFirstUse(() =>
  z.object({
    /** Who is to act on the pool's `Capacity Wanted`. */
    provider: z.string(),
    /** The SQS `SenderId` that speaks for an instance. */
    sender: z.string(),
    /** In order of preference. */
    types: z.array(InstanceType),
    /** How long a job waits in the pool before an instance is started for it. */
    afterMs: Count.default(MINUTE_MS),
    maxInstances: Count.max(MAX_INSTANCES),
    maxHourlyCost: z.number().min(0).nullable().default(null),
    idleMs: Count.default(10 * MINUTE_MS),
    bootTimeoutMs: Count.default(10 * MINUTE_MS),
    /** How long a type that has failed is passed over. */
    retryAfterMs: Count.default(10 * MINUTE_MS),
    /** What was learned of the types before this time no longer counts. */
    setAt: Time.default(0),
  }),
);
export type BurstSettings = z.infer<typeof BurstSettings>;

export const Instance = onFirstUse(() =>
  z.object({
    host: HostName,
    /** Its type's price when it was first reported, by which it is accounted. */
    hourlyCost: z.number().min(0).optional(),
    askedAt: Time,
    /** The group's `sequence` when it was first reported. Only an answer to a later notice can show that it has gone. */
    knownAfter: Count,
    /** When it was first seen able to take jobs. */
    readyAt: Time.nullable(),
    /** When a listing first left it out. Listings lag, so one is no proof that it has gone. */
    missingAt: Time.optional(),
    /** It has been missing for a while. If the answer to a notice after this one leaves it out too, it has gone. */
    doubtedAfter: Count.optional(),
    /** Its provider is told to end it. */
    released: z.boolean(),
  }),
);
export type Instance = z.infer<typeof Instance>;

export const InstanceGroup = onFirstUse(() =>
  InstanceType.extend({
    instances: z.array(Instance).default([]),
    /** When each instance that has no name yet was asked for, oldest first. */
    asks: z.array(Time).default([]),
    /** The number of the latest notice to the provider. `wanted` is how many instances it asked for. */
    sequence: Count.default(0),
    wanted: Count.default(0),
    /** The number of the latest notice that asked for fewer instances than the one before. */
    loweredAt: Count.default(0),
    answered: Count.default(0),
    /** The most instances that the provider may have, whichever notice it last acted on. The caps count this. */
    ceiling: Count.default(0),
    /** Its provider is giving it up. */
    dropped: z.literal(true).optional(),
    /** The latest failure, and how many have come in a row. */
    failure: z.object({ at: Time, reason: z.string(), count: Count }).nullable().default(null),
    /** What an instance of it really offered. */
    learned: z.object({ at: Time, offer: HostOffer }).nullable().default(null),
  }),
);
export type InstanceGroup = z.infer<typeof InstanceGroup>;

/** A pool's instances. Its pass is the only writer. */
export const CloudInstances = z.object({ groups: z.array(InstanceGroup) });
export type CloudInstances = z.infer<typeof CloudInstances>;
