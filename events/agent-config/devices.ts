import * as z from "zod";

/** A rule as the kernel writes it, such as `c 1:3 rwm`. */
export const DEVICE_RULE = /^\s*(?:a|([abc])\s+(\d{1,4}|\*):(\d{1,7}|\*)\s+([rwm]{1,3}))\s*$/;

const Access = z.string().regex(/^[rwm]{1,3}$/, { error: "must be some of the letters r, w and m" });
const DeviceName = z
  .string()
  .max(255)
  .regex(/^(?!(.*\/)?\.\.(\/|$))[^\0\n]+$/, { error: "must name a file under /dev, such as nvidiactl" });

/** A rule in the kernel's form, or a file under /dev with its access and, for any minor, `*`. */
export const AllowEntry = z.union(
  [
    z.string().regex(DEVICE_RULE, { error: 'must be a rule such as "c 1:3 rwm"' }),
    z.tuple([DeviceName, Access]),
    z.tuple([DeviceName, Access, z.literal("*")]),
  ],
  { error: 'must be a rule such as "c 1:3 rwm", ["nvidiactl", "rwm"] or ["nvidia-uvm", "rwm", "*"]' },
);
export type AllowEntry = z.infer<typeof AllowEntry>;
