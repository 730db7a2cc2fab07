import type { Command } from "commander";
import {
  parseGpuCount,
  parseInteger,
  parseMemory,
  parseSigned,
  parseTimeLimit,
  within,
} from "../../client/job-input/values.ts";
import type { JobChange } from "../../events/requests.ts";
import { InputError } from "../../shared/input-error.ts";
import { parseSize } from "../../shared/units.ts";
import { controlJobs } from "../each-job.ts";

type Setting = [flag: string, value: string, help: string, read: (text: string) => JobChange];

const SIZES: Setting[] = [
  ["cpus", "N", "CPUs", (text) => ({ cpus: parseInteger(text) })],
  ["mem", "SIZE", "memory", (text) => ({ memoryBytes: parseMemory(text) })],
  ["swap", "SIZE", "swap, beside memory", (text) => ({ swapBytes: parseSize(text) })],
  ["vmem", "SIZE", "memory plus swap", (text) => ({ vmemBytes: parseMemory(text) })],
];

const OTHERS: Setting[] = [
  ["gpus", "N", "whole GPUs, or a share of one", (text) => ({ gpus: parseGpuCount(text) })],
  ["time", "DURATION", "time limit, or unlimited", (text) => ({ timeLimitMs: parseTimeLimit(text) })],
  ["priority", "N", "higher starts first", (text) => ({ priority: parseSigned(text) })],
  ["name", "TEXT", "a name for people", (name) => ({ name })],
];

function changeCommand(description: string, settings: readonly Setting[]) {
  return {
    define(command: Command): void {
      const change: JobChange = {};
      command.description(description).argument("<id...>");
      for (const [flag, value, help, read] of settings) {
        command.option(`--${flag} <${value}>`, help, (text) =>
          Object.assign(
            change,
            within(`--${flag}`, () => read(text)),
          ),
        );
      }
      command
        .option("--json", "print each outcome as JSON")
        .action((ids: string[], flags: { json?: boolean }) => {
          if (Object.keys(change).length === 0) {
            throw new InputError(
              `nothing to change; give one of ${settings.map(([flag]) => `--${flag}`).join(", ")}`,
            );
          }
          return controlJobs(ids, flags, (client, id) => client.change(id, change));
        });
    },
  };
}

export const resize = changeCommand(
  "Change a job's CPUs or memory, up or down. Refused where its host has no room, or below what it has in use.",
  SIZES,
);

export const update = changeCommand(
  "Change a pending job. The time limit, priority and name can be changed while a job or an array's tasks run, too.",
  [...SIZES, ...OTHERS],
);
