import * as z from "zod";
import { Component } from "./components.ts";
import { onFirstUse } from "./on-first-use.ts";
import { Chunk, Constraints } from "./resources.ts";
import { Count } from "./topology.ts";

/** All that placement needs to know of a job. */
export const PlacementRequest = onFirstUse(() =>
  z.object({
    chunks: z.array(Chunk),
    /** With these, the scheduler chooses the members, and `chunks` only says what a typical one is like. */
    components: z.array(Component).optional(),
    /** Each member on a host of its own (`--nodes`), or wherever it fits (`--select`). */
    distinctHosts: z.boolean(),
    constraints: Constraints,
    /** For a job in parts of the pool: each host must have one of these labels, with the value `true`. */
    anyLabel: z.array(z.string()).optional(),
    /** The job runs only in the reservation of this name. */
    reservation: z.string().optional(),
    /** The drivers and the agent features that each host must have. */
    drivers: z.array(z.string()),
    /** Such jobs can wait for other reasons than jobs that are otherwise like them, so they have a class of their own. */
    preemptible: z.literal(true).optional(),
    timeLimitMs: Count.nullable(),
  }),
);
export type PlacementRequest = z.infer<typeof PlacementRequest>;
