import { fieldIn, numberIn } from "../files.ts";
import { type Controller, hits, writesTo } from "./controller.ts";

const write = writesTo("cpu");

const clamp = (min: number, max: number, value: number) => Math.min(max, Math.max(min, Math.round(value)));
const scaled = (figure: number | null, perSecond: number) => (figure === null ? null : figure / perSecond);

/** Each CPU of a job gives it the weight of one ordinary cgroup, which is 1024 on v1 and 100 on v2. */
export const cpu: Controller = {
  writes: {
    v1: ({ cpu }) => {
      if (cpu === null) return [];
      const quota = cpu.quotaUs === null ? null : "cpu quota";
      return [
        write("cpu.shares", clamp(2, 262_144, cpu.weightCpus * 1024), "cpu weight"),
        ...(quota ? [write("cpu.cfs_period_us", cpu.periodUs, quota)] : []),
        // v1 rejects a quota above that of a cgroup higher up.
        { ...write("cpu.cfs_quota_us", cpu.quotaUs ?? -1, quota), mayBeRejected: true },
      ];
    },
    v2: ({ cpu }) =>
      cpu === null
        ? []
        : [
            write("cpu.weight", clamp(1, 10_000, cpu.weightCpus * 100), "cpu weight"),
            write(
              "cpu.max",
              `${cpu.quotaUs ?? "max"} ${cpu.periodUs}`,
              cpu.quotaUs === null ? null : "cpu quota",
            ),
          ],
  },
  usage: {
    v1: (read) => ({
      cpuSeconds: scaled(numberIn(read("cpuacct", "cpuacct.usage")), 1e9),
      limitHits: hits({ cpu: fieldIn(read("cpu", "cpu.stat"), "nr_throttled") }),
    }),
    v2: (read) => {
      const stat = read("unified", "cpu.stat");
      return {
        cpuSeconds: scaled(fieldIn(stat, "usage_usec"), 1e6),
        limitHits: hits({ cpu: fieldIn(stat, "nr_throttled") }),
      };
    },
  },
};
