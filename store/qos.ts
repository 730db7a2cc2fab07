import * as z from "zod";
import { Priority } from "../events/job-spec.ts";
import { onFirstUse } from "../shared/on-first-use.ts";

/** Slurm keeps these names in lower case, and finds them in any. */
export const QosName = z
  .string()
  .regex(/^[a-z0-9][\w.-]{0,63}$/i, {
    error: "must be up to 64 letters, digits, dots, dashes and underscores",
  })
  .toLowerCase();

/** A quality of service: what an operator gives to the jobs that name it. */
export const Qos = onFirstUse(() =>
  z.object({
    name: QosName,
    /** It is added to the job's own. */
    priority: Priority.default(0),
    preemptible: z.boolean().default(false),
    /** Who may use it. With neither, anyone may, as far as their tenant's highest priority allows. */
    tenants: z.array(z.string()).default([]),
    users: z.array(z.string()).default([]),
  }),
);
export type Qos = z.infer<typeof Qos>;

/** All of a cluster's, by name. They are one item, since they are few. */
export const QosList = z.object({ all: z.array(Qos) });

export function mayUseQos({ tenants, users }: Qos, tenant: string, user: string): boolean {
  return (tenants.length === 0 || tenants.includes(tenant)) && (users.length === 0 || users.includes(user));
}
