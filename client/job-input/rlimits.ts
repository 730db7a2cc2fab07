import { RlimitName, type Rlimits } from "../../events/job-spec.ts";
import { InputError } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";
import { parseDuration, parseSize, SECOND_MS } from "../../shared/units.ts";
import { parseChoice, parseInteger, parseList, parsePair, within } from "./values.ts";

const IN_BYTES: RlimitName[] = ["as", "core", "data", "fsize", "memlock", "msgqueue", "rss", "stack"];

function parseValue(name: RlimitName, text: string): number | "unlimited" {
  if (/^(unlimited|infinity|-1)$/i.test(text.trim())) return "unlimited";
  // ulimit counts in KiB and prlimit in bytes, so a bare size could mean either.
  if (IN_BYTES.includes(name)) return parseSize(text);
  if (name === "cpu" && !/^\d+$/.test(text)) return Math.ceil(parseDuration(text) / SECOND_MS);
  return parseInteger(text);
}

export function rlimit(name: RlimitName, value: number): Rlimits {
  return { [name]: { soft: value, hard: value } };
}

/** Reads `nofile=4096,stack=8M:unlimited`: one value for both limits, or the soft and the hard. */
export function parseRlimits(text: string): Rlimits {
  const limits: Rlimits = {};
  for (const item of parseList(text)) {
    const [written, values] = parsePair(item, "nofile=4096");
    const name = parseChoice(written.replace(/^rlimit_/i, ""), RlimitName.options);
    const [first = "", second = first, extra] = values.split(":");
    if (extra !== undefined) throw new InputError(`${quoted(item)} has more than a soft and a hard limit`);
    const soft = within(name, () => parseValue(name, first));
    const hard = within(name, () => parseValue(name, second));
    if (hard !== "unlimited" && (soft === "unlimited" || soft > hard)) {
      throw new InputError(`${quoted(item)} has its soft limit above its hard limit`);
    }
    limits[name] = { soft, hard };
  }
  return limits;
}
