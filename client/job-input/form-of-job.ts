// Fills a form from a job that was submitted, so that it can be changed and run again.
import { isDeepStrictEqual } from "node:util";
import { type JobSpec, scriptBytes } from "../../events/job-spec.ts";
import { arraySize, formatIndexes } from "../../shared/job-array.ts";
import { quoteCommand } from "../../shared/text.ts";
import { formatDuration, KiB, parseDuration } from "../../shared/units.ts";
import { type Flag, flagWords, type JobForm, readForm } from "./form.ts";
import type { Submitter } from "./submitter.ts";

/** The usual forms of sizes and durations are rounded. */
function exactSize(bytes: number): string {
  const power = [4, 3, 2, 1].find((each) => bytes % KiB ** each === 0) ?? 0;
  return `${bytes / KiB ** power}${"BKMGT"[power]}`;
}

function exactDuration(ms: number): string {
  const short = formatDuration(ms);
  return parseDuration(short) === ms ? short : `${ms / 1000}s`;
}

const pairs = (values: Record<string, string>) => Object.entries(values).map((pair) => pair.join("="));

/** The fields of a spec that a flag of the same name sets as they are. */
const SAME_NAMES = [
  ...(["account", "qos", "comment", "reservation", "preemptible", "requeue", "webhook"] as const),
  ...(["user", "chdir", "output", "error", "input", "launch", "pids"] as const),
];

/** What each flag would say of a spec. True is a switch, and a list is a flag that is repeated. */
const FLAG_VALUES: Record<
  string,
  (spec: JobSpec) => string | number | boolean | string[] | null | undefined
> = {
  name: ({ name }) => name,
  cpus: (spec) => !spec.tasks && spec.resources.cpuUnit === "thread" && String(spec.resources.cpus),
  cores: (spec) => !spec.tasks && spec.resources.cpuUnit === "core" && spec.resources.cpus,
  ntasks: ({ tasks }) => tasks?.count,
  "ntasks-per-node": ({ tasks }) => tasks?.perNode,
  "cpus-per-task": ({ tasks }) => tasks?.cpusPerTask,
  "gpus-per-task": ({ tasks }) => tasks?.gpusPerTask,
  mem: ({ resources: { memoryBytes } }) => memoryBytes && exactSize(memoryBytes),
  swap: ({ resources: { swapBytes } }) => swapBytes !== null && exactSize(swapBytes),
  hugepages: ({ resources: { hugepageBytes } }) => hugepageBytes && exactSize(hugepageBytes),
  gpus: (spec) => !spec.tasks?.gpusPerTask && spec.resources.gpus,
  "gpu-model": ({ resources }) => resources.gpuModels.join(),
  mig: ({ resources: { mig } }) => mig && `${mig.profile ?? exactSize(mig.minMemoryBytes ?? 0)}:${mig.count}`,
  nodes: ({ nodes }) => nodes > 1 && nodes,
  time: ({ timeLimitMs, longestTime }) =>
    timeLimitMs ? exactDuration(timeLimitMs) : longestTime && "unlimited",
  grace: ({ graceMs }) => graceMs !== null && exactDuration(graceMs),
  signal: ({ warningSignal: it }) => it && `${it.batchOnly ? "B:" : ""}${it.signal}@${it.beforeMs / 1000}`,
  pool: ({ pools }) => pools.join(),
  priority: ({ priority }) => priority,
  array: ({ array }) =>
    array &&
    formatIndexes(array, [[0, arraySize(array) - 1]]) + (array.maxRunning ? `%${array.maxRunning}` : ""),
  label: ({ constraints }) => pairs(constraints.labels),
  host: ({ constraints }) => constraints.hosts.join(),
  exclude: ({ constraints }) => constraints.excludeHosts.join(),
  "whole-host": ({ constraints }) => constraints.wholeHost,
  numa: ({ constraints }) => constraints.numa,
  policy: ({ constraints }) => constraints.policy,
  secret: ({ secrets }) => Object.entries(secrets).map(([name, it]) => `${name}=${it.store}:${it.name}`),
  step: ({ steps }) => steps?.map(quoteCommand),
  mpi: ({ mpi }) => mpi !== undefined,
  ranks: ({ mpi }) => mpi?.ranks,
  image: ({ container }) => container?.image,
  mount: ({ container }) =>
    container?.mounts.map((it) => `${it.source}:${it.target}${it.readOnly ? ":ro" : ""}`),
  "allow-oom-kills": ({ allowOomKills }) => allowOomKills,
  "wait-for-hosts": ({ waitForHosts }) => waitForHosts,
  "open-mode": ({ openMode }) => openMode,
  "mail-type": ({ mailTypes }) => mailTypes?.join(),
  "mail-user": ({ mailUser }) => mailUser,
  ...Object.fromEntries(SAME_NAMES.map((field) => [field, (spec: JobSpec) => spec[field]])),
};

/** These belong to one submit, or to the shell that it came from. */
const OF_ONE_SUBMIT = ["env", "umask", "softLimits", "submission", "tether", "hold", "loginVariables"];

function programOf({ script, command = [] }: JobSpec): Pick<JobForm, "kind" | "program" | "args"> {
  if (script)
    return { kind: "script", program: scriptBytes(script).toString(), args: quoteCommand(script.args) };
  const [shell, flag, line = ""] = command;
  const isForShell = command.length === 3 && shell === "/bin/sh" && flag === "-c";
  return { kind: "command", program: isForShell ? line : quoteCommand(command), args: "" };
}

function flagsOf(spec: JobSpec, base: JobSpec | undefined): Flag[] {
  return Object.entries(FLAG_VALUES).flatMap(([name, valueIn]): Flag[] => {
    const value = valueIn(spec);
    if (!value || (base && isDeepStrictEqual(value, valueIn(base)))) return [];
    return value === true ? [[name, undefined]] : [value].flat().map((each) => [name, String(each)]);
  });
}

/**
 * Only what the script does not say itself becomes a flag, so that a change to the script takes effect. Flags in
 * `fieldNames` go in fields. The form is then read back, and `notes` names whatever would differ.
 */
export async function formOfJob(
  spec: JobSpec,
  fieldNames: readonly string[],
  submitter: Submitter,
): Promise<{ form: JobForm; notes: string[] }> {
  const program = programOf(spec);
  const bare = program.program ? program : { ...program, program: "true" };
  const base = (await readForm({ ...bare, fields: {}, flags: "" }, submitter)).job?.spec;
  const flags = flagsOf(spec, base);
  const hasField = ([name]: Flag) => fieldNames.includes(name);
  const form = {
    ...program,
    fields: Object.fromEntries(flags.filter(hasField).map(([name, value = ""]) => [name, value])),
    flags: quoteCommand(flagWords(flags.filter((flag) => !hasField(flag)))),
  };
  const again = (await readForm(form, submitter)).job?.spec;
  const [was, is]: Record<string, unknown>[] = [spec, again ?? spec];
  const differing = Object.keys({ ...was, ...is }).filter(
    (field) => !OF_ONE_SUBMIT.includes(field) && !isDeepStrictEqual(was?.[field], is?.[field]),
  );
  const variables = Object.keys(spec.env).filter((name) => !/^(SLURM|PBS)_/.test(name) && !base?.env[name]);
  const notes = [
    differing.length > 0 && `These settings of the earlier job were not copied: ${differing.join(", ")}.`,
    variables.length > 0 &&
      `The values of variables cannot be read back. Give these again with --env: ${variables.join(", ")}.`,
  ];
  return { form, notes: notes.filter((note) => note !== false) };
}
