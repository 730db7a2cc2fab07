// What a job says to its host's agent, over the agent's socket. Each connection carries one request, as a line of
// JSON. The agent replies with any number of lines of news, and then one last line.
import * as z from "zod";
import { SoftLimits, Umask } from "./job-spec.ts";
import { RequestId } from "./names.ts";
import { PackedCalls } from "./relay.ts";
import { StepContainer } from "./step-plan.ts";

export const AgentRequest = z.discriminatedUnion("type", [
  /** Carries calls to the cluster. The answer is a packed `RelayedAnswer`. */
  z.object({ type: z.literal("relay"), calls: PackedCalls }),
  /** The answer comes once the member's step helper is listening. */
  z.object({ type: z.literal("start-step-helper") }),
  /** The answer is a `ContainerTemplate`. A GPU is given by its UUID, or by its index among the member's own. */
  z.object({
    type: z.literal("prepare-step-container"),
    id: RequestId,
    container: StepContainer,
    umask: Umask,
    softLimits: SoftLimits,
    gpus: z.array(z.union([z.string(), z.int()])),
  }),
  z.object({ type: z.literal("remove-step-containers"), id: RequestId }),
]);
export type AgentRequest = z.infer<typeof AgentRequest>;
export type AgentRequestInput = z.input<typeof AgentRequest>;

/** `member` is the member's key, which is also the name of its directory. */
export const AgentCall = z.object({ member: z.string(), secret: z.string(), request: z.unknown() });
export type AgentCall = z.infer<typeof AgentCall>;

export type AgentReply =
  | { news: unknown }
  | { answer: unknown }
  | { error: string }
  /** The member's directory now has the right secret, so the caller should read it and ask again. */
  | { wrongSecret: true };
