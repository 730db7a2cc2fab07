import { fieldIn, type Read } from "../files.ts";
import type { Limits } from "../types.ts";
import { type Controller, hits, writesTo } from "./controller.ts";

/** The kernel rejects a limit above the most pids that it can ever have. */
const MAX_PIDS = 4_194_304;

const steps = ({ pids }: Limits) => [
  writesTo("pids")(
    "pids.max",
    pids === null ? "max" : Math.min(pids, MAX_PIDS),
    pids === null ? null : "pids",
  ),
];
const usage = (read: Read) => ({ limitHits: hits({ pids: fieldIn(read("pids", "pids.events"), "max") }) });

export const pids: Controller = { steps: { v1: steps, v2: steps }, usage: { v1: usage, v2: usage } };
