import { sum } from "../../shared/lists.ts";
import { plural, printable } from "../../shared/text.ts";
import { formatDuration, formatSize } from "../../shared/units.ts";
import type { BurstSettings, CloudInstances } from "../../store/burst-records.ts";
import { countedInstances, passedOverUntil } from "../../store/instance-groups.ts";
import { columns } from "../terminal.ts";

const price = (cost: number) => String(Number(cost.toFixed(4)));

export function describeCaps({ maxInstances, maxHourlyCost }: BurstSettings): string {
  const cost = maxHourlyCost === null ? "" : ` and ${price(maxHourlyCost)} an hour`;
  return `${plural(maxInstances, "instance")}${cost}`;
}

/** A row for each type, then the totals beside the caps. */
export function instanceLines(settings: BurstSettings, { groups }: CloudInstances, now: number): string[] {
  const shown = groups.filter(
    (group) => countedInstances(group) > 0 || settings.types.some((type) => type.group === group.group),
  );
  const rows = shown.map((group) => {
    const { shape, instances, asks, failure } = group;
    const kept = instances.filter(({ released }) => !released);
    const ready = kept.filter(({ readyAt }) => readyAt !== null).length;
    const restMs = passedOverUntil(group, settings) - now;
    const unanswered = group.sequence - group.answered;
    const notes = [
      ...(restMs > 0 ? [`passed over for ${formatDuration(restMs)}: ${failure?.reason}`] : []),
      ...(unanswered > 2 ? [`provider ${settings.provider} has not answered ${unanswered} notices`] : []),
    ];
    const gpus = shape.gpus > 0 ? `, ${shape.gpus} ${shape.gpuModel}` : "";
    return [
      group.group,
      printable(`${plural(shape.cpus, "CPU")}, ${formatSize(shape.memoryBytes)}${gpus}`),
      price(group.hourlyCost),
      ...[kept.length - ready + asks.length, ready, instances.length - kept.length].map(String),
      printable(notes.join("; ")),
    ];
  });
  const cost = price(sum(groups, (group) => countedInstances(group) * group.hourlyCost));
  return [
    ...columns([["GROUP", "SIZE", "AN HOUR", "BOOTING", "READY", "ENDING", "NOTE"], ...rows]),
    `${plural(sum(groups, countedInstances), "instance")} at ${cost} an hour, of at most ${describeCaps(settings)}`,
  ];
}
