import * as z from "zod";
import { InputError } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";
import { parseSize } from "../../shared/units.ts";
import { Size } from "../../shared/written-values.ts";
import { RlimitName, Rlimits } from "../job-spec.ts";
import { Argv, Text } from "../names.ts";

export const Path = Text.min(1, { error: "may not be empty" }).max(4096);

/** A program alone, or a list of it and its arguments. No shell reads it. */
export const HookCommand = z.codec(
  z.union([Path, Argv], {
    error: "must be a program's path, or a list of it and its arguments",
  }),
  z.array(z.string()),
  { decode: (command) => [command].flat(), encode: (command) => command },
);

export const Labels = z
  .record(
    z.string().min(1).max(128),
    z.codec(
      z.union([z.string(), z.int(), z.boolean()], { error: "must be text; put quotes around it" }),
      z.string().max(256),
      {
        decode: String,
        encode: String,
      },
    ),
  )
  .refine((labels) => Object.keys(labels).length <= 256, { error: "may hold at most 256 labels" });

/** A size, or null for `unlimited`. */
export const Limit = z.codec(Size.in.nullable(), Size.nullable(), {
  decode: (value) => (value === "unlimited" ? null : value),
  encode: (value) => value ?? "unlimited",
});

/** A limit above 0, or `share` for one that is in proportion to the job's CPUs or GPUs. */
export const DefaultMemory = z.codec(Limit.in, z.union([z.literal("share"), z.number()]).nullable(), {
  decode(written, context) {
    if (written === "share") return written;
    const { data, error } = Limit.safeDecode(written);
    const message = error?.issues[0]?.message ?? (data === 0 ? "must be above 0, or unlimited" : null);
    if (message) context.issues.push({ code: "custom", input: written, message });
    return data ?? null;
  },
  encode: (value) => (value === "share" ? value : Limit.encode(value)),
});

/** What is kept for the system: a percentage of the total, plus an amount. */
export const Reserve = z
  .strictObject({ percent: z.number().min(0).max(100).default(0), amount: Size.default(0) })
  .prefault({});
export type Reserve = z.output<typeof Reserve>;

const BYTE_RLIMITS: RlimitName[] = ["as", "core", "data", "fsize", "memlock", "msgqueue", "rss", "stack"];

function readRlimit(name: RlimitName, text: string): number | "unlimited" {
  if (/^(unlimited|infinity)$/i.test(text)) return "unlimited";
  if (BYTE_RLIMITS.includes(name)) return parseSize(text);
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InputError(`${quoted(text)} is not a limit; write a whole number, unlimited, or SOFT:HARD`);
}

function readRlimitPair(name: RlimitName, text: string) {
  const [first = "", second = first, ...rest] = text.split(":").map((part) => part.trim());
  if (rest.length > 0) throw new InputError(`${quoted(text)} has too many parts; write LIMIT or SOFT:HARD`);
  const [soft, hard] = [readRlimit(name, first), readRlimit(name, second)];
  if (hard !== "unlimited" && (soft === "unlimited" || soft > hard)) {
    throw new InputError(`${quoted(text)} has a soft limit above its hard limit`);
  }
  return { soft, hard };
}

/** Rlimits as people write them, such as `nofile: 1024:4096`, `memlock: unlimited` or `stack: 8M`. */
export const WrittenRlimits = z.codec(
  z.partialRecord(RlimitName, z.union([z.string(), z.number()], { error: "must be LIMIT or SOFT:HARD" })),
  Rlimits,
  {
    decode(written, context) {
      const limits: Rlimits = {};
      for (const name of RlimitName.options.filter((name) => name in written)) {
        try {
          limits[name] = readRlimitPair(name, String(written[name]));
        } catch (error) {
          if (!(error instanceof InputError)) throw error;
          context.issues.push({ code: "custom", input: written[name], path: [name], message: error.message });
        }
      }
      return limits;
    },
    encode(limits) {
      const entries = RlimitName.options.flatMap((name) => {
        const pair = limits[name];
        const write = (value: number | "unlimited") =>
          value !== "unlimited" && BYTE_RLIMITS.includes(name) ? Size.encode(value) : value;
        if (!pair) return [];
        return [
          [name, pair.soft === pair.hard ? write(pair.soft) : `${write(pair.soft)}:${write(pair.hard)}`],
        ];
      });
      return Object.fromEntries(entries);
    },
  },
);
