import { InputError } from "./input-error.ts";
import { quoted } from "./text.ts";

/** Far above the kernel's own limit on CPU and NUMA ids. */
const MAX_ID = 65_535;

/** Reads the kernel's list format, `0-3,8`, as sorted distinct ids. An empty list is allowed. */
export function parseIdList(text: string): number[] {
  if (text.trim() === "") return [];
  const ranges = text.split(",").map((part) => {
    const match = /^(\d+)(?:\s*-\s*(\d+))?$/.exec(part.trim());
    const first = Number(match?.[1]);
    const last = Number(match?.[2] ?? first);
    if (!(first <= last))
      throw new InputError(`${quoted(text)} is not a list of ids; write one such as 0-3,8`);
    if (last > MAX_ID) throw new InputError(`${quoted(text)} names an id above ${MAX_ID}`);
    return { first, last };
  });
  const ids: number[] = [];
  for (const { first, last } of ranges.sort((a, b) => a.first - b.first)) {
    for (let id = Math.max(first, (ids.at(-1) ?? -1) + 1); id <= last; id++) ids.push(id);
  }
  return ids;
}

export function formatIdList(ids: Iterable<number>): string {
  const runs: [number, number][] = [];
  for (const id of [...new Set(ids)].sort((a, b) => a - b)) {
    const run = runs.at(-1);
    if (run?.[1] === id - 1) run[1] = id;
    else runs.push([id, id]);
  }
  return runs.map(([first, last]) => (first === last ? `${first}` : `${first}-${last}`)).join(",");
}
