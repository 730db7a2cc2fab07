import { METRIC_NAMESPACE, METRIC_UNITS, type MetricName } from "../events/metrics.ts";
import type { Services } from "./ports.ts";

/** Logs figures in CloudWatch's embedded metric format, which needs no call and no permission. */
export function emitMetrics(
  { log, now }: Pick<Services, "log" | "now">,
  figures: Partial<Record<MetricName, number | number[]>>,
  pool?: string,
): void {
  const Metrics = Object.entries(METRIC_UNITS).flatMap(([Name, Unit]) =>
    Name in figures ? [{ Name, Unit }] : [],
  );
  const Dimensions = pool === undefined ? [["Cluster"]] : [["Cluster"], ["Cluster", "Pool"]];
  const _aws = {
    Timestamp: now(),
    CloudWatchMetrics: [{ Namespace: METRIC_NAMESPACE, Dimensions, Metrics }],
  };
  log.info({ _aws, Pool: pool, ...figures }, "metrics");
}
