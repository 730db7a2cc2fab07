import { InputError } from "../../../shared/input-error.ts";
import { quoted } from "../../../shared/text.ts";
import { parseDependencies } from "../dependencies.ts";
import { extend, type JobDraft } from "../draft.ts";
import {
  parseChoice,
  parseInteger,
  parseList,
  parseMemory,
  parsePositive,
  parseSigned,
  parseYesNo,
} from "../values.ts";
import { type JobOption, withSlurmUnit } from "./option.ts";
import { parseLabels } from "./placement.ts";
import { parseGpus } from "./resources.ts";

/** `gpu`, `gpu:2`, `gpu:a100:2` or `mic:1`. */
function parseGres(item: string): JobDraft {
  const [name, ...rest] = item.replace(/^gres[:/]/, "").split(":");
  if (name === "none") return {};
  if (name === "mic") return { phis: parseInteger(rest[0] ?? "1") };
  if (name !== "gpu") throw new InputError(`${quoted(item)} is not supported; Berth counts gpu and mic`);
  const counted = /^[\d.]+$/.test(rest.at(-1) ?? "") ? rest : [...rest, "1"];
  // With no model it asks for any, whatever an earlier --gres named.
  return { gpuModels: [], ...parseGpus(counted.join(":"), "gpus") };
}

function parseGresList(text: string): JobDraft {
  const drafts = parseList(text).map(parseGres);
  if (drafts.filter(({ gpus, mig }) => gpus || mig).length > 1)
    throw new InputError(`${quoted(text)} asks for several kinds of GPU; name one`);
  return drafts.reduce(extend);
}

function parseConstraint(text: string): JobDraft {
  if (!/[|*[\]()]/.test(text)) return { labels: parseLabels(parseList(text.replaceAll("&", ","))) };
  throw new InputError(`${quoted(text)} is not supported; join features with &, and all must hold`);
}

const NO_MAIL = "Berth sends no mail; subscribe to its job events";
const NO_ACCOUNTS = "usage is counted by tenant";
const NO_EFFECT = "it has no counterpart";

/** Slurm's flags that make no difference to a job here, each with the reason why it is ignored. */
export const HARMLESS_FLAGS = new Map([
  ["--mail-type", NO_MAIL],
  ["--mail-user", NO_MAIL],
  ["--account", NO_ACCOUNTS],
  ["-A", NO_ACCOUNTS],
  ["--wckey", NO_ACCOUNTS],
  ["--qos", "use --priority and --pool"],
  ["-q", "use --priority and --pool"],
  ...[
    "--comment",
    "--verbose",
    "-v",
    "--quiet",
    "-Q",
    "--profile",
    "--acctg-freq",
    "--oversubscribe",
    "-s",
    "--time-min",
    "--get-user-env",
    "--kill-on-invalid-dep",
    "--wait-all-nodes",
  ].map((name) => [name, NO_EFFECT] as const),
]);

/** Slurm's flags that need reading of their own. Those that are only other names for Berth's are listed with them. */
export const SLURM_OPTIONS: JobOption[] = [
  {
    names: ["cpus-per-task"],
    short: "c",
    value: "N",
    read: (text) => ({ cpusPerTask: parsePositive(text) }),
  },
  { names: ["ntasks"], short: "n", value: "N", read: (text) => ({ tasks: parsePositive(text) }) },
  {
    names: ["ntasks-per-node", "tasks-per-node"],
    value: "N",
    read: (text) => ({ tasksPerNode: parsePositive(text) }),
  },
  {
    names: ["mem-per-cpu"],
    value: "SIZE",
    read: (text, reading) => ({ memoryPerCpuBytes: parseMemory(withSlurmUnit(text, "M", reading)) }),
  },
  { names: ["cpus-per-gpu"], value: "N", read: (text) => ({ cpusPerGpu: parsePositive(text) }) },
  {
    names: ["mem-per-gpu"],
    value: "SIZE",
    read: (text, reading) => ({ memoryPerGpuBytes: parseMemory(withSlurmUnit(text, "M", reading)) }),
  },
  { names: ["gres"], value: "LIST", read: parseGresList },
  { names: ["gpus-per-node"], value: "N", read: (text) => parseGpus(text, "gpus") },
  { names: ["gpus-per-task"], value: "N", read: (text) => parseGpus(text, "gpusPerTask") },
  { names: ["constraint"], short: "C", value: "FEATURES", read: parseConstraint },
  {
    names: ["dependency"],
    short: "d",
    value: "LIST",
    read: (text) => ({ after: parseDependencies(text, "any") }),
  },
  { names: ["nice"], value: "N", read: (text) => ({ priority: 0 - parseSigned(text) }) },
  { names: ["no-requeue"], read: (text) => ({ requeue: !parseYesNo(text) }) },
  {
    names: ["hint"],
    value: "HINT",
    read(text) {
      const hint = parseChoice(text, ["nomultithread", "compute_bound", "multithread"]);
      return { cpuUnit: hint === "multithread" ? "thread" : "core" };
    },
  },
  {
    names: ["threads-per-core"],
    value: "N",
    read: (text) => ({ cpuUnit: parsePositive(text) === 1 ? "core" : "thread" }),
  },
  { names: ["wrap"], value: "LINE", read: (commandLine) => ({ commandLine, shell: true, wrap: true }) },
  // The id alone is what `submit` always prints.
  { names: ["parsable"], read: () => ({}) },
];
