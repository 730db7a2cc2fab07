import * as z from "zod";
import { KiB } from "../../units.ts";
import { Usage } from "../queue/fair-share.ts";
import { Shape } from "./mix.ts";

const MAX_BYTES = 64 * KiB;

/** What a pool model carries from one process to the next. */
const Learned = z.object({
  version: z.literal(1),
  usage: Usage,
  /** Commonest first. */
  mix: z.array(Shape),
  /** Jobs submitted up to this time are in the mix already. */
  seenUntil: z.number().nullable(),
});
export type Learned = z.infer<typeof Learned>;

export function readLearned(text: string | null): Learned {
  try {
    return Learned.parse(JSON.parse(text ?? ""));
  } catch {
    return { version: 1, usage: { at: null, tenants: [] }, mix: [], seenUntil: null };
  }
}

function within<T>(items: readonly T[], bytes: number): T[] {
  let left = bytes;
  return items.filter((item) => {
    left -= Buffer.byteLength(JSON.stringify(item)) + 1;
    return left >= 0;
  });
}

/** Past the limit, the rarest shapes and the lightest tenants are left out. */
export function writeLearned({ usage, mix, seenUntil }: Omit<Learned, "version">): string {
  const half = MAX_BYTES / 2 - KiB;
  const tenants = within(usage.tenants, half);
  return JSON.stringify({
    version: 1,
    usage: { ...usage, tenants },
    mix: within(mix, half),
    seenUntil,
  } satisfies Learned);
}
