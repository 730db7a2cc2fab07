import { InputError } from "../../shared/input-error.ts";
import { LIMITS } from "../../shared/limits.ts";
import { quoted } from "../../shared/text.ts";

const MAX_PATTERN_LENGTH = 4096;

function tooMany(text: string): InputError {
  return new InputError(`${quoted(text)} names more than the limit of ${LIMITS.gangMembers} hosts`);
}

function expandRange(range: string): string[] {
  const [, first, last = first] = /^(\d{1,9})(?:-(\d{1,9}))?$/.exec(range) ?? [];
  const count = Number(last) - Number(first) + 1;
  if (!first || !(count > 0)) throw new InputError(`${quoted(range)} is not a range such as 01-04`);
  if (count > LIMITS.gangMembers) throw tooMany(range);
  return Array.from({ length: count }, (_, index) =>
    String(Number(first) + index).padStart(first.length, "0"),
  );
}

/** Reads `gpu-[01-04,07],login1` as the names that it stands for. */
export function parseHostList(text: string): string[] {
  const hosts: string[] = [];
  let names = [""];
  for (const [token, ranges] of `${text},`.matchAll(/\[([\d,-]+)\]|\s*,\s*|[\w.-]+|./gs)) {
    if (token.trim() === "," && names[0] !== "") {
      hosts.push(...names);
      names = [""];
      continue;
    }
    if ((!ranges && !/^[\w.-]/.test(token)) || token.length + (names[0]?.length ?? 0) > MAX_PATTERN_LENGTH) {
      throw new InputError(`${quoted(text)} is not a list of hosts; write one such as gpu-[01-04],login1`);
    }
    const endings = ranges ? ranges.split(",").flatMap(expandRange) : [token];
    if (hosts.length + names.length * endings.length > LIMITS.gangMembers) throw tooMany(text);
    names = names.flatMap((name) => endings.map((ending) => name + ending));
  }
  return hosts;
}
