import type { Placement } from "./experiment.ts";

function cell(text: string): string {
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Names are written as the trace has them, so that the two files can be joined. */
export function placementsCsv(placements: readonly Placement[]): string {
  const rows = placements.map(({ name, node, gpus }) => `${cell(name)},${cell(node)},${gpus.join("|")}\n`);
  return `name,node,gpus\n${rows.join("")}`;
}
