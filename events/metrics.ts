// The metrics that the functions emit, and that the dashboard and the alarms read.

export const METRIC_NAMESPACE = "Berth";

export const METRIC_UNITS = {
  PendingJobs: "Count",
  OldestPendingSeconds: "Seconds",
  QueueWaitSeconds: "Seconds",
  SilentHosts: "Count",
  LostHosts: "Count",
} as const;
export type MetricName = keyof typeof METRIC_UNITS;
