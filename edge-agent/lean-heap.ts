import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { MiB, SECOND_MS } from "../shared/units.ts";

/**
 * The agent spends its time in system calls, so V8's optimisers and a larger young generation would only cost
 * 10 MiB.
 */
const FLAGS = [
  "--no-opt",
  "--no-maglev",
  "--no-sparkplug",
  "--semi-space-growth-factor=1",
  "--optimize-for-size",
  "--no-parallel-scavenge",
];
const IDLE_MS = SECOND_MS;
const SLACK_BYTES = MiB;

/** Call it before the agent's code is loaded. */
export function keepHeapSmall(): void {
  for (const flag of FLAGS) setFlagsFromString(flag);
}

let timer: NodeJS.Timeout | undefined;
let collect: (() => void) | undefined;
let shrunkBytes = 0;

const heapBytes = () => getHeapStatistics().total_physical_size;

function shrink(): void {
  if (heapBytes() < shrunkBytes + SLACK_BYTES) return;
  if (!collect) {
    setFlagsFromString("--expose-gc");
    collect = runInNewContext("gc");
  }
  // The first collection finds which pages are sparse, and the second empties them.
  for (let times = 0; times < 2; times++) collect?.();
  shrunkBytes = heapBytes();
}

/**
 * Collects garbage once a second has passed with no further call. Otherwise V8 keeps the memory of a burst of
 * jobs for long.
 */
export function shrinkWhenIdle(): void {
  clearTimeout(timer);
  timer = setTimeout(shrink, IDLE_MS).unref();
}
