import { examine } from "../../shared/document/validate.ts";
import { InputError } from "../../shared/input-error.ts";
import { arraySize, JobArray } from "../../shared/job-array.ts";
import { LIMITS } from "../../shared/limits.ts";
import { quoted } from "../../shared/text.ts";

/** The most indexes, counting repeats, that are expanded in order to merge ranges. */
const MAX_LISTED_INDEXES = 4 * LIMITS.arrayTasks;

/**
 * Slurm reads indexes as a set, so it accepts `1-5,3` and `$(seq -s, 9000)`. A stored array has a limited number of
 * ranges, which may not overlap, so such lists are merged.
 */
function mergeRanges(sorted: JobArray["ranges"]): JobArray["ranges"] {
  const disjoint = sorted.every(({ first }, at) => first > (sorted[at - 1]?.last ?? -1));
  const listed = arraySize({ ranges: sorted });
  if ((disjoint && sorted.length <= LIMITS.arrayRanges) || listed > MAX_LISTED_INDEXES) return sorted;
  const indexes = new Float64Array(listed);
  let filled = 0;
  for (const { first, last, step } of sorted)
    for (let index = first; index <= last && filled < listed; index += step) indexes[filled++] = index;
  const ranges: JobArray["ranges"] = [];
  for (const index of indexes.sort()) {
    const open = ranges.at(-1);
    if (open?.last === index) continue;
    if (open && open.first === open.last) open.step = index - open.first;
    if (open && index === open.last + open.step) open.last = index;
    else ranges.push({ first: index, last: index, step: 1 });
  }
  return ranges;
}

/** Reads `1-10000%50`, `0-15:4` or `1,3,7-9`. */
export function parseArray(text: string): JobArray {
  const malformed = () =>
    new InputError(`${quoted(text)} is not a list of indexes; write one such as 1-100, 1,3,7-9 or 0-90:10%5`);
  const [list = "", cap, extra] = text.split("%").map((part) => part.trim());
  if (extra !== undefined || (cap !== undefined && !/^\d{1,9}$/.test(cap))) throw malformed();
  if (cap !== undefined && Number(cap) === 0)
    throw new InputError(`${quoted(text)} lets no task run; raise %0`);
  const ranges = list.split(",").map((part) => {
    const match = /^(\d{1,10})(?:-(\d{1,10})(?::(\d{1,10}))?)?$/.exec(part.trim());
    if (!match) throw malformed();
    const [first, last, step] = [Number(match[1]), Number(match[2] ?? match[1]), Number(match[3] ?? 1)];
    if (last < first) throw new InputError(`${quoted(part)} runs backwards; write ${last}-${first}`);
    if (step === 0) throw new InputError(`${quoted(part)} has a step of 0`);
    return { first, last: last - ((last - first) % step), step };
  });
  const merged = mergeRanges(ranges.sort((a, b) => a.first - b.first));
  if (merged.length > LIMITS.arrayRanges) {
    throw new InputError(
      `${quoted(text)} takes ${merged.length} ranges and the limit is ${LIMITS.arrayRanges}; split it into several arrays`,
    );
  }
  const array = examine(JobArray, { ranges: merged, maxRunning: cap === undefined ? null : Number(cap) });
  if (array.ok) return array.data;
  const fault = array.faults.at(-1);
  throw new InputError(`${quoted(text)}: ${fault?.path.length ? "an index " : ""}${fault?.message}`);
}
