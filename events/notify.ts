// What a job's owner may ask to be told, and what a cluster can send.
import * as z from "zod";
import { onFirstUse } from "../shared/on-first-use.ts";
import { TenantName } from "./names.ts";

/** Slurm's words. `ARRAY_TASKS` asks for mail about each task, where otherwise it is about the array as a whole. */
export const MailType = z.enum(["BEGIN", "END", "FAIL", "REQUEUE", "TIME_LIMIT", "ARRAY_TASKS"]);
export type MailType = z.infer<typeof MailType>;

const DOMAIN = "[a-z\\d]([a-z\\d.-]{0,251}[a-z\\d])?";

export const MailDomain = z
  .string()
  .regex(new RegExp(`^${DOMAIN}$`), { error: "must be a domain in lower case, such as example.edu" });

/** It leaves out `%`, `!` and quotes, with which an address can name a further recipient in another domain. */
export const MailAddress = z.string().regex(new RegExp(`^[\\w+'-][\\w.+'-]{0,63}@${DOMAIN}$`), {
  error: "must be an address such as ada@example.edu",
});

export const WebhookName = z.string().regex(/^[A-Za-z0-9][\w-]{0,31}$/, {
  error: "must be the name of one of the cluster's webhooks, not a URL",
});

/** What the operator has set up. A tenant can only choose among these, so it never names a URL or a foreign address. */
export const NotifySettings = onFirstUse(() =>
  z.object({
    /** A recipient must be in one of these. A name with no domain gets the first. */
    mailDomains: z.array(MailDomain).default([]),
    /** `*` stands for any tenant. */
    webhooks: z
      .array(z.object({ name: WebhookName, tenants: z.array(z.union([z.literal("*"), TenantName])).min(1) }))
      .default([]),
  }),
);
export type NotifySettings = z.infer<typeof NotifySettings>;

/** Who is to be told of one change of a job. The bus's rules for mail and webhooks match on this. */
export const Recipients = z.object({
  mailTo: z.array(z.string()).optional(),
  webhook: z.string().optional(),
});
export type Recipients = z.infer<typeof Recipients>;

/** What a job asked for and its cluster allows. */
export const JobNotify = Recipients.extend({
  mailTypes: z.array(MailType).default([]),
  /** Why some of what it asked for will not be sent. */
  warnings: z.array(z.string()).default([]),
});
export type JobNotify = z.infer<typeof JobNotify>;
