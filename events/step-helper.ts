// What an agent says to the process that runs one member's steps.
import * as z from "zod";
import { Count } from "../shared/topology.ts";
import { Variables } from "./job-spec.ts";
import { MemberRef, RequestId, Signal } from "./names.ts";
import { Invitation } from "./step-messages.ts";
import { JobAllocation, MemberDetails } from "./step-plan.ts";
import { StepStatus } from "./step-status.ts";

/** The helper's descriptor for the file in which the first member records its attempt's steps, a line at a time. */
export const RECORDS_DESCRIPTOR = 3;

/** These change when the job is resized. */
const MemberShape = z.object({ allocation: JobAllocation, details: MemberDetails });

/** The helper reads this from its stdin. */
export const HelperSetup = MemberShape.extend({
  ref: MemberRef,
  user: z.object({ name: z.string(), uid: z.int(), gid: z.int() }),
  /** The words that run a command inside the member: in its cgroup, as its user, with its rlimits. */
  confine: z.array(z.string()),
  perl: z.string(),
  umask: z.string(),
  /** The job's whole environment, with its secrets. */
  env: Variables,
  /** A pretend host's CPUs do not exist. */
  bindsCpus: z.boolean(),
  /** The cgroup's file that counts kills for memory. */
  oomFile: z.string().nullable(),
  allowsOomKills: z.boolean().optional(),
});
export type HelperSetup = z.infer<typeof HelperSetup>;

/** The helper answers each with a line of JSON: why it could not do that, or null. */
export const HelperOrder = z.discriminatedUnion("type", [
  z.object({ type: z.literal("ping") }),
  z.object({ type: z.literal("invite"), invitation: Invitation }),
  /** For the tasks of every step on this host. */
  z.object({ type: z.literal("signal-tasks"), signal: Signal }),
  /** For the first member, which passes it on to the step's caller. */
  z.object({ type: z.literal("signal-step"), id: RequestId, step: Count, signal: Signal }),
  z.object({ type: z.literal("job-ending") }),
  MemberShape.extend({ type: z.literal("resized") }),
]);
export type HelperOrder = z.infer<typeof HelperOrder>;

/** How to run a container on this host. A task's own options go between `run` and `image`. */
export const ContainerTemplate = z.object({
  run: z.array(z.string()),
  image: z.string(),
  /** The environment of podman itself. */
  env: Variables,
  /** The names of the variables that the image sets, and of those that hold the job's secrets. */
  imageVariables: z.array(z.string()),
  secretNames: z.array(z.string()),
});
export type ContainerTemplate = z.infer<typeof ContainerTemplate>;

/** The latest record of each step. A line that a full disk cut short is passed over. */
export function parseStepRecords(text: string): StepStatus[] {
  const latest = new Map<number, StepStatus>();
  for (const line of text.split("\n").filter(Boolean)) {
    try {
      const status = StepStatus.parse(JSON.parse(line));
      latest.set(status.number, status);
    } catch {}
  }
  return [...latest.values()];
}
