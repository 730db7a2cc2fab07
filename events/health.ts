import * as z from "zod";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Reason, Time } from "./names.ts";

export const MAX_FAULTS = 64;

/** Something that is wrong with a host, or with one of its devices. */
export const HostFault = onFirstUse(() =>
  z.object({
    /** The check that found it. */
    check: z.string().max(64),
    /** Tells it from that check's other faults. */
    id: z.string().max(256),
    reason: Reason,
    /** The UUID of the one GPU that it takes out. Without this, it takes the whole host out. */
    device: z.string().max(256).optional(),
    /** What ends it: its check passing, a reboot, or only an operator's undrain. An undrain ends the second kind too. */
    until: z.enum(["clear", "reboot", "operator"]),
    since: Time,
    /** Once the trouble has gone, this is when the backoff ends. It is null if only an operator can end it. */
    returnsAt: Time.nullable().optional(),
  }),
);
export type HostFault = z.infer<typeof HostFault>;

export function faultKey({ check, id }: Pick<HostFault, "check" | "id">): string {
  return `${check} ${id}`;
}
