import * as z from "zod";
import { Allocation } from "../allocation.ts";
import { onFirstUse } from "../on-first-use.ts";
import { jsonBytes } from "../plain-data.ts";
import { KiB, MINUTE_MS } from "../units.ts";

/** The state is stored as one item on every pass, so each part of it that can grow has a limit, as JSON. */
export const MAX_STATE_BYTES = {
  usage: 128 * KiB,
  ownerUsage: 64 * KiB,
  jobMix: 40 * KiB,
  plannedStarts: 32 * KiB,
  promisedRoom: 96 * KiB,
  yielded: 8 * KiB,
  nextOverdueAt: 4 * KiB,
} as const;

const Amount = z.number().min(0);

/** The names are apart from the amounts because they seldom change, so what is worked out from them can be kept. */
const OwnerUsage = onFirstUse(() =>
  z.looseObject({
    /** Each is a tenant, a user and an account. */
    names: z.array(z.tuple([z.string(), z.string(), z.string()])),
    /** What each one's usage was worth at `asOf`, so that only those with allocations change from pass to pass. */
    cpuMs: z.array(Amount),
    asOf: z.number(),
  }),
);
export type OwnerUsage = z.infer<typeof OwnerUsage>;

const Usage = onFirstUse(() =>
  z.looseObject({
    /** Allocations have been charged up to this time. It is null until the first pass. */
    chargedUntil: z.number().nullable(),
    /** Each tenant's decayed usage in CPU-milliseconds, heaviest first. */
    tenants: z.array(z.tuple([z.string(), Amount])),
    owners: OwnerUsage.optional(),
    /** How many times the lightest tenant was left out because the list was at its limit. */
    droppedTenants: z.int().optional(),
  }),
);

/** One shape of GPU job, and how often it was seen before and since the default policy was last made. */
export type CountedShape = [
  cpus: number,
  memoryBytes: number,
  gpuMilli: number,
  models: string[],
  weight: number,
  recentCount: number,
];

const CountedShape: z.ZodType<CountedShape> = z.tuple([
  Amount,
  Amount,
  z.int().min(1),
  z.array(z.string()),
  Amount,
  Amount,
]);

const JobMix = z.looseObject({
  /** GPU jobs submitted up to this time have been counted. */
  countedUntil: z.number().nullable(),
  /** How many more are to be counted before the default policy is made anew. */
  countsUntilRelearning: Amount,
  /** Greatest weight first. */
  shapes: z.array(CountedShape),
});
export type JobMix = z.infer<typeof JobMix>;

/** Where room is being kept for the first job of a class. */
const SavedPlannedStart = z.looseObject({
  resourceClass: z.string(),
  /** One plan, or two if the first may never come true. Each names a host for every member. */
  plans: z.array(z.array(z.string())),
});
export type SavedPlannedStart = z.infer<typeof SavedPlannedStart>;

/** The room that preemption is making for one copy of a waiting job. */
const PromisedRoom = onFirstUse(() =>
  z.looseObject({
    key: z.string(),
    /** Each allocation, with the hosts on which the job is to have it. The members of a gang are often alike. */
    room: z.array(z.tuple([Allocation, z.array(z.string())])),
    /** The attempts that must go, each as its job's key and the time at which it started. */
    victims: z.array(z.tuple([z.string(), z.number()])),
    /** When a decision started the job there. */
    startedAt: z.number().optional(),
  }),
);
export type PromisedRoom = z.infer<typeof PromisedRoom>;

/** All that the scheduler must remember and cannot work out from the hosts, their ledgers and the queue. */
export const SchedulerState = onFirstUse(() =>
  z.looseObject({
    usage: Usage,
    plannedStarts: z.array(SavedPlannedStart),
    /** Until `at`, no job of this priority goes first for being overdue: among tenants, or `within` one or its account. */
    nextOverdueAt: z.array(
      z.looseObject({ priority: z.number(), at: z.number(), within: z.string().optional() }),
    ),
    /** The longest that a job has waited here, as it had faded by `at`. */
    longestWait: z
      .looseObject({
        ms: Amount,
        at: z.number(),
        /** What that wait was before the pending jobs began to lengthen it. */
        earlierMs: Amount.optional(),
      })
      .optional(),
    /** For how long brief jobs have gone first since a longer one last did, and when the last of them is due to end. */
    briefFirst: z.looseObject({ forMs: Amount, until: z.number() }).optional(),
    jobMix: JobMix,
    promisedRoom: z.array(PromisedRoom).optional(),
    /** The keys of jobs that were preempted, each with that of the preemptible job or array that it yielded to. */
    yielded: z.array(z.tuple([z.string(), z.string()])).optional(),
  }),
);
export type SchedulerState = z.infer<typeof SchedulerState>;

export function emptyState(): SchedulerState {
  return {
    usage: { chargedUntil: null, tenants: [] },
    plannedStarts: [],
    nextOverdueAt: [],
    jobMix: { countedUntil: null, countsUntilRelearning: 0, shapes: [] },
  };
}

export function usageCpuMinutes(state: SchedulerState, tenant: string): number {
  return (state.usage.tenants.find(([name]) => name === tenant)?.[1] ?? 0) / MINUTE_MS;
}

/** The items that fit in a JSON list of this size. Earlier items get their space first. */
export function withinBytes<T>(items: T[], maxBytes: number, bytesOf?: (item: T) => number): T[] {
  if (items.length === 0 || (!bytesOf && jsonBytes(items) <= maxBytes)) return items;
  let leftBytes = maxBytes - 1;
  return items.filter((item) => {
    const bytes = (bytesOf ?? jsonBytes)(item) + 1;
    if (bytes > leftBytes) return false;
    leftBytes -= bytes;
    return true;
  });
}

const Format1 = onFirstUse(() =>
  z.object({
    version: z.literal(1),
    /** In milliseconds times thousandths of a CPU. */
    usage: z.object({ at: z.number().nullable(), tenants: z.array(z.tuple([z.string(), Amount])) }),
    mix: z.array(
      z.object({
        cpus: Amount,
        memoryBytes: Amount,
        gpuMilli: z.int().min(1),
        models: z.array(z.string()),
        weight: z.number().positive(),
      }),
    ),
    seenUntil: z.number().nullable(),
  }),
);

function parseFormat1(text: string): z.infer<typeof Format1> {
  const unreadable = (cause: string) =>
    new Error(
      `the scheduler's saved state cannot be read as format version 1: ${cause}. Restore it from a backup, or delete it to start with no fair-share usage`,
    );
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw unreadable("it is not JSON");
  }
  const version = z.object({ version: z.number() }).safeParse(json).data?.version;
  if (version !== undefined && version > 1)
    throw new Error(
      `the scheduler's saved state has format version ${version}, and only version 1 is known here. Upgrade Berth to the release that wrote it`,
    );
  const parsed = Format1.safeParse(json);
  if (!parsed.success) throw unreadable(z.prettifyError(parsed.error).replace(/\s+/g, " "));
  return parsed.data;
}

/** Migrates the text that the first release stored. It throws rather than lose a state that it cannot read. */
export function stateFromFormat1(text: string): SchedulerState {
  const { usage, mix, seenUntil } = parseFormat1(text);
  return {
    ...emptyState(),
    usage: {
      chargedUntil: usage.at,
      tenants: usage.tenants.map(([tenant, milliCpuMs]) => [tenant, milliCpuMs / 1000]),
    },
    jobMix: {
      countedUntil: seenUntil,
      countsUntilRelearning: 0,
      shapes: mix.map((it) => [it.cpus, it.memoryBytes, it.gpuMilli, it.models, it.weight, 0]),
    },
  };
}
