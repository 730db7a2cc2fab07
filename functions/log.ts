import { pino } from "pino";
import type { Log } from "../shared/log.ts";

/** JSON lines on stdout. `cluster` is the dimension of the metrics among them. */
export function createLog(cluster = "local"): Log {
  return pino({
    base: { Cluster: cluster },
    level: process.env.BERTH_LOG_LEVEL ?? "info",
    formatters: { level: (level) => ({ level }) },
  });
}
