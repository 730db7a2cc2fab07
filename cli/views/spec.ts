import { describeResources } from "../../client/describe-resources.ts";
import { chunksOf, hasHiddenScript, type JobSpec, scriptBytes } from "../../events/job-spec.ts";
import { type Component, resourcesFor } from "../../shared/components.ts";
import { arraySize } from "../../shared/job-array.ts";
import { plural, quoteCommand, redact } from "../../shared/text.ts";
import { formatDuration } from "../../shared/units.ts";
import { columns } from "../terminal.ts";

export type Row = [label: string, value: string | null | undefined | false];

/** Formats labelled lines, leaving out those with no value. */
export function labelled(rows: readonly Row[]): string[] {
  return columns(rows.flatMap(([label, value]) => (value ? [[label, value]] : [])));
}

const shown = (argv: readonly string[]) => quoteCommand(argv.map((word) => redact(word)));

/** What the job runs, quoted so that it can be pasted. */
export function programRows(spec: JobSpec): Row[] {
  const { command, steps, script, mpi, container } = spec;
  const lines = script && plural(scriptBytes(script).toString().trimEnd().split("\n").length, "line");
  const summary = hasHiddenScript(spec) ? "sent with the job" : lines;
  return [
    ["command", command && shown(command)],
    ...(steps ?? []).map((step, index): Row => [`step ${index + 1}`, shown(step)]),
    ["script", script && `${summary}${script.args.length > 0 ? `, given ${shown(script.args)}` : ""}`],
    ["mpi", mpi && (mpi.ranks === null ? "one rank for each CPU" : plural(mpi.ranks, "rank"))],
    ...(mpi?.programs ?? []).map(
      ({ ranks, command }): Row => ["", `${plural(ranks, "rank")} of ${shown(command)}`],
    ),
    ["image", container?.image],
  ];
}

/** Such as `4 tasks on 1 to 4 hosts, each with at least 1 CPU`. */
function describeComponent(component: Component): string {
  const { minHosts, maxHosts, tasks, tasksPerHost = 1, tasksPerGpu = 1, gpus, requiredHosts } = component;
  const shared = [tasks && plural(tasks, "task"), gpus && plural(gpus, "GPU")].filter(Boolean).join(" and ");
  const hosts = `${minHosts < maxHosts ? `${minHosts} to ` : ""}${plural(maxHosts, "host")}`;
  const least = resourcesFor(component, tasks ? tasksPerGpu : tasksPerHost, gpus ? 1 : 0);
  return [
    `${shared && `${shared} on `}${hosts}`,
    `each with ${shared && "at least "}${describeResources(least, 1)}`,
    requiredHosts && `including ${requiredHosts.join(",")}`,
    component.features && `with ${component.features}`,
    component.preferredFeatures && `preferring ${component.preferredFeatures}`,
  ]
    .filter(Boolean)
    .join(", ");
}

export function describeSpec(spec: JobSpec): string[] {
  const { array, constraints, warningSignal: warning } = spec;
  const pairs = (map: object) => Object.entries(map).map(([name, value]) => `${name}=${value}`);
  const placement = [
    ...pairs(constraints.labels),
    constraints.hosts.length > 0 && `on ${constraints.hosts.join(",")}`,
    constraints.excludeHosts.length > 0 && `not on ${constraints.excludeHosts.join(",")}`,
    constraints.wholeHost && "whole hosts",
    constraints.numa === "strict" && "one NUMA node",
    constraints.switches && `at most ${constraints.switches.count} of the leaf switches`,
    constraints.policy,
  ];
  return labelled([
    ["name", spec.name],
    ...programRows(spec),
    ["user", spec.user],
    ["directory", spec.chdir],
    [
      "needs",
      (
        spec.components?.map(describeComponent) ??
        chunksOf(spec).map(({ count, resources }) => describeResources(resources, count))
      ).join(" + "),
    ],
    ["placement", placement.filter(Boolean).join(", ")],
    ["time limit", spec.timeLimitMs === null ? "none" : formatDuration(spec.timeLimitMs)],
    ["pools", spec.pools.join(", ")],
    ["priority", spec.priority !== 0 && String(spec.priority)],
    ["QOS", spec.qos],
    ["preemptible", spec.preemptible && "yes"],
    [
      "array",
      array &&
        `${plural(arraySize(array), "task")}${array.maxRunning ? `, ${array.maxRunning} at a time` : ""}`,
    ],
    [
      "after",
      spec.after
        .map(({ jobId, outcome }) => (jobId ? `${jobId} (${outcome})` : outcome))
        .join(spec.after.every(({ anyOf }) => anyOf) ? " or " : ", "),
    ],
    ["begin", spec.beginAt !== undefined && new Date(spec.beginAt).toISOString()],
    ["deadline", spec.deadlineAt !== undefined && new Date(spec.deadlineAt).toISOString()],
    ["reservation", spec.reservation],
    ["signal", warning && `${warning.signal}, ${formatDuration(warning.beforeMs)} before the time limit`],
    ["account", spec.account],
    ["input", spec.input],
    ["output", spec.output],
    ["error", spec.error],
    ["open mode", spec.openMode],
    ["umask", spec.umask],
    ["ulimits", pairs(spec.softLimits ?? {}).join(" ")],
    ["variables", Object.keys(spec.env).join(" ")],
    ["secrets", Object.keys(spec.secrets).join(" ")],
  ]);
}
