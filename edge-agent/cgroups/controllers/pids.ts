import { fieldIn, type Read } from "../files.ts";
import type { Limits } from "../types.ts";
import { type Controller, hits, writesTo } from "./controller.ts";

/** The kernel rejects a limit above the most pids that it can ever have. */
const MAX_PIDS = 4_194_304;

const writes = ({ pids }: Limits) => [
  writesTo("pids")(
    "pids.max",
    pids === null ? "max" : Math.min(pids, MAX_PIDS),
    pids === null ? null : "pids",
  ),
];
const usage = (read: Read) => ({ limitHits: hits({ pids: fieldIn(read("pids", "pids.events"), "max") }) });

export const pids: Controller = { writes: { v1: writes, v2: writes }, usage: { v1: usage, v2: usage } };
