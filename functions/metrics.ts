import type { Services } from "./ports.ts";

export const METRIC_NAMESPACE = "Berth";

const UNITS = {
  PendingJobs: "Count",
  OldestPendingSeconds: "Seconds",
  QueueWaitSeconds: "Seconds",
  SilentHosts: "Count",
  LostHosts: "Count",
} as const;
export type MetricName = keyof typeof UNITS;

/** Logs figures in CloudWatch's embedded metric format, which needs no call and no permission. */
export function emitMetrics(
  { log, now }: Pick<Services, "log" | "now">,
  figures: Partial<Record<MetricName, number | number[]>>,
  pool?: string,
): void {
  const Metrics = Object.entries(UNITS).flatMap(([Name, Unit]) => (Name in figures ? [{ Name, Unit }] : []));
  const Dimensions = pool === undefined ? [["Cluster"]] : [["Cluster"], ["Cluster", "Pool"]];
  const _aws = {
    Timestamp: now(),
    CloudWatchMetrics: [{ Namespace: METRIC_NAMESPACE, Dimensions, Metrics }],
  };
  log.info({ _aws, Pool: pool, ...figures }, "metrics");
}
