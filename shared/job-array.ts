import * as z from "zod";
import { LIMITS } from "./limits.ts";
import type { RangeSet } from "./range-set.ts";
import { Count } from "./topology.ts";

const Index = Count.max(2 ** 31 - 1);
const IndexRange = z.strictObject({ first: Index, last: Index, step: Index.min(1).default(1) });
type IndexRange = z.infer<typeof IndexRange>;

function rangeSize({ first, last, step }: IndexRange): number {
  return Math.floor((last - first) / step) + 1;
}

export function arraySize({ ranges }: { ranges: readonly IndexRange[] }): number {
  return ranges.reduce((sum, range) => sum + rangeSize(range), 0);
}

export const JobArray = z
  .strictObject({
    ranges: z.array(IndexRange).min(1).max(LIMITS.arrayRanges),
    /** The most tasks under way at once; null sets no cap. */
    maxRunning: Count.min(1).nullable().default(null),
  })
  .refine(
    ({ ranges }) =>
      ranges.every(({ first, last }, i) => first <= last && first > (ranges[i - 1]?.last ?? -1)),
    {
      error: "ranges must rise and may not overlap",
    },
  )
  .refine((array) => arraySize(array) <= LIMITS.arrayTasks, {
    error: `holds more than the limit of ${LIMITS.arrayTasks} tasks; split it into several arrays`,
  });
export type JobArray = z.infer<typeof JobArray>;

/** Every index, in the order of the positions. */
export function indexesOf({ ranges }: JobArray): number[] {
  const indexes: number[] = [];
  for (const { first, last, step } of ranges) for (let at = first; at <= last; at += step) indexes.push(at);
  return indexes;
}

/** The index of the task at a position, counted from zero. */
export function indexAt(array: JobArray, position: number): number {
  let left = position;
  for (const range of array.ranges) {
    if (left < rangeSize(range)) return range.first + left * range.step;
    left -= rangeSize(range);
  }
  throw new RangeError(`the array has no task at position ${position}`);
}

/** The position of the task with this index, counted from zero; null if the array has no such task. */
export function positionOf(array: JobArray, index: number): number | null {
  let before = 0;
  for (const range of array.ranges) {
    const offset = (index - range.first) / range.step;
    if (index <= range.last) return offset >= 0 && Number.isInteger(offset) ? before + offset : null;
    before += rangeSize(range);
  }
  return null;
}

export function hasIndex(array: JobArray, index: number): boolean {
  return positionOf(array, index) !== null;
}

/** The indexes at these positions, as `--array` takes them: `3-9,12,20-40:10`. */
export function formatIndexes({ ranges }: JobArray, positions: RangeSet): string {
  const runs: IndexRange[] = [];
  let [at, before] = [0, 0];
  for (const [from, to] of positions) {
    for (let next = from, range = ranges[at]; range && next <= to; range = ranges[at]) {
      const end = before + rangeSize(range);
      if (next >= end) {
        [at, before] = [at + 1, end];
        continue;
      }
      const upTo = Math.min(to, end - 1);
      const [first, last] = [
        range.first + (next - before) * range.step,
        range.first + (upTo - before) * range.step,
      ];
      const [step, open] = [first === last ? 1 : range.step, runs.at(-1)];
      if (open?.step === 1 && step === 1 && open.last + 1 === first) open.last = last;
      else runs.push({ first, last, step });
      next = upTo + 1;
    }
  }
  return runs
    .map(({ first, last, step }) =>
      first === last ? first : `${first}-${last}${step > 1 ? `:${step}` : ""}`,
    )
    .join(",");
}

export function taskId(arrayId: string, index: number): string {
  return `${arrayId}_${index}`;
}

/** The array and index that an id such as `k3x9_17` names, or null for any other job. */
export function parseTaskId(id: string): { arrayId: string; index: number } | null {
  const [arrayId = "", index] = id.split("_");
  return index === undefined ? null : { arrayId, index: Number(index) };
}

/** The id of a task's array, or any other job's own. */
export function wholeJobOf(id: string): string {
  return parseTaskId(id)?.arrayId ?? id;
}
