import * as z from "zod";
import { Labels } from "../../events/agent-config/values.ts";
import { GroupName, InstanceShape, MAX_INSTANCES } from "../../events/capacity.ts";
import { PROVIDERS } from "../../events/routing.ts";
import { InputError } from "../../shared/input-error.ts";
import { sum } from "../../shared/lists.ts";
import { plural } from "../../shared/text.ts";
import { Count } from "../../shared/topology.ts";
import { SECOND_MS } from "../../shared/units.ts";
import { Duration, Size } from "../../shared/written-values.ts";
import { BurstSettings, HOST_IN_SENDER } from "../../store/burst-records.ts";
import { countedInstances } from "../../store/instance-groups.ts";
import type { Store } from "../../store/store.ts";
import { keyIdOf } from "../local/keys.ts";

const MAX_TYPES = 32;
const Cost = z.number().min(0);
const { cpus, threadsPerCore, gpus, gpuModel } = InstanceShape.shape;

const WrittenType = z
  .strictObject({
    group: GroupName,
    cpus,
    threadsPerCore,
    memory: Size.refine((bytes) => bytes > 0, { error: "must be above 0" }),
    gpus,
    gpuModel,
    labels: Labels.default({}),
    drivers: z.array(z.enum(["mpi", "container", "condor"])).default([]),
    hourlyCost: Cost.optional(),
  })
  .refine((type) => type.gpus === 0 || type.gpuModel !== "", {
    path: ["gpuModel"],
    error: "is needed for a type with GPUs; write it as nvidia-smi does, such as Tesla T4",
  });

/** A pool's burst settings as an operator writes them. */
export const BurstFile = z
  .strictObject({
    version: z.literal(1).default(1),
    provider: z
      .string()
      .regex(/^[\w.-]{1,64}$/, { error: "must be 1 to 64 letters, digits, ., _ and -" })
      .optional(),
    sender: z
      .string()
      .max(256)
      .refine((sender) => sender.endsWith(HOST_IN_SENDER), {
        error: `must end in ${HOST_IN_SENDER}, as in ROLEID:${HOST_IN_SENDER}, or one instance could speak for all`,
      })
      .optional(),
    after: Duration.optional(),
    idle: Duration.optional(),
    bootTimeout: Duration.refine((ms) => ms >= SECOND_MS, { error: "must be at least 1s" }).optional(),
    retryAfter: Duration.refine((ms) => ms >= SECOND_MS, { error: "must be at least 1s" }).optional(),
    maxInstances: Count.max(MAX_INSTANCES),
    maxHourlyCost: Cost.optional(),
    types: z.array(WrittenType).min(1).max(MAX_TYPES),
  })
  .superRefine(({ types, maxHourlyCost }, context) => {
    for (const [index, { group, hourlyCost }] of types.entries()) {
      const fault = (key: string, message: string) =>
        context.addIssue({ code: "custom", path: ["types", index, key], message });
      if (types.findIndex((type) => type.group === group) < index)
        fault("group", "is the group of an earlier type too; give each type its own");
      if (maxHourlyCost !== undefined && hourlyCost === undefined)
        fault("hourlyCost", "is needed, or maxHourlyCost could not count this type");
    }
  });
export type BurstFile = z.output<typeof BurstFile>;
export type BurstFileInput = z.input<typeof BurstFile>;

export function burstSettingsOf(file: BurstFile, cluster: "local" | "deployed", now: number): BurstSettings {
  const isLocal = cluster === "local";
  const provider = file.provider ?? (isLocal ? PROVIDERS.local : PROVIDERS.autoScaling);
  if (provider === (isLocal ? PROVIDERS.autoScaling : PROVIDERS.local))
    throw new InputError(`provider: a ${cluster} cluster has no provider ${provider}; leave the key out`);
  const sender = file.sender ?? (isLocal ? keyIdOf({ role: "host", name: HOST_IN_SENDER }) : undefined);
  if (sender === undefined)
    throw new InputError(
      `sender: is needed; write the id of the instances' role, as ROLEID:${HOST_IN_SENDER}`,
    );
  return BurstSettings.parse({
    provider,
    sender,
    types: file.types.map(({ group, hourlyCost = 0, memory, ...shape }) => ({
      group,
      hourlyCost,
      shape: { ...shape, memoryBytes: memory },
    })),
    afterMs: file.after,
    idleMs: file.idle,
    bootTimeoutMs: file.bootTimeout,
    retryAfterMs: file.retryAfter,
    maxInstances: file.maxInstances,
    maxHourlyCost: file.maxHourlyCost,
    setAt: now,
  });
}

/** A pool with instances must keep its burst settings and its provider, or nothing would ever end them. */
export async function requireNoInstances(store: Store, pool: string): Promise<void> {
  const count = sum((await store.cloudInstances.get(pool))?.value.groups ?? [], countedInstances);
  if (count === 0) return;
  throw new InputError(
    `pool ${pool} has ${plural(count, "instance")}; run "berth pools set ${pool} --max-instances 0", and try again once they have ended`,
  );
}
