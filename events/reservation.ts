import * as z from "zod";
import { LIMITS } from "../shared/limits.ts";
import { Label } from "./batch-fields.ts";
import { ReservationName, Time, UserName } from "./names.ts";

/** Hosts that an operator has set aside for a time. */
export const Reservation = z.object({
  name: ReservationName,
  /** As in `gpu-[01-04],login1`. */
  hostList: z.string().min(1).max(LIMITS.reservationHostListLength),
  startsAt: Time.max(LIMITS.latestTime),
  durationMs: z.int().min(1).max(LIMITS.latestTime),
  /** Whose jobs may ask to run in it. With no users and no accounts, it is maintenance. */
  users: z.array(UserName).max(LIMITS.allowedNames),
  /** A job must be on each of the two lists that has a name. */
  accounts: z.array(Label.min(1)).max(LIMITS.allowedNames).optional(),
});
export type Reservation = z.infer<typeof Reservation>;
