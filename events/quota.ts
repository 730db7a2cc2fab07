import * as z from "zod";
import { onFirstUse } from "../shared/on-first-use.ts";
import { EACH } from "../shared/quotas.ts";
import { Label } from "./batch-fields.ts";
import { PoolName, UserName } from "./names.ts";

/** A quota's scope as a request names it. With neither a user nor an account, it is the whole tenant. */
export const NamedScope = onFirstUse(() =>
  z
    .strictObject({
      /** `*` gives each user a quota, and likewise each account. */
      user: z
        .union([UserName, z.literal(EACH)], `must be a Unix user name, or ${EACH} for each user`)
        .optional(),
      account: Label.min(1).optional(),
      pool: PoolName.optional(),
    })
    .refine(
      ({ user, account }) => !(user && account),
      "a quota is for a user or for an account, and not both",
    ),
);
