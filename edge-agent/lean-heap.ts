import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { MiB, SECOND_MS } from "../shared/units.ts";

/** The agent's time goes to system calls. V8's compilers and a growing nursery would only cost 10 MiB. */
const FLAGS = [
  "--no-opt",
  "--no-maglev",
  "--no-sparkplug",
  "--semi-space-growth-factor=1",
  "--optimize-for-size",
  "--no-parallel-scavenge",
];
const CALM_MS = SECOND_MS;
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
  // The first finds out which pages are sparse, and the second empties them.
  for (let times = 0; times < 2; times++) collect?.();
  shrunkBytes = heapBytes();
}

/** Gives a burst's garbage back to the host once a second passes without another call. V8 would keep it for long. */
export function shrinkWhenCalm(): void {
  clearTimeout(timer);
  timer = setTimeout(shrink, CALM_MS).unref();
}
