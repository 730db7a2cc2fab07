import { InputError } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";
import { parseSize, SECOND_MS } from "../../shared/units.ts";
import type { JobDraft } from "./draft.ts";
import { parseLabels } from "./options/placement.ts";
import { rlimit } from "./rlimits.ts";
import type { DirectiveReader } from "./sbatch.ts";
import { chunkResource, parseSelect } from "./select.ts";
import { parseGpuCount, parsePair, parsePositive, parseTimeLimit, within } from "./values.ts";

const WORD_BYTES = 8;

/** In PBS, a number with no unit is bytes, and `kw` is 1,024 words. */
function pbsSize(text: string): number {
  if (/^\d+[kmgtp]?w$/i.test(text)) return parseSize(text.replace(/w$/i, "b")) * WORD_BYTES;
  return parseSize(/^\d+$/.test(text) ? `${text}b` : text);
}

/** In PBS, a number with no unit is seconds. */
function pbsTime(text: string): number | null {
  return parseTimeLimit(/^\d+$/.test(text) ? `${text}s` : text.replace(/^(\d+):(?=\d+:\d+:\d+$)/, "$1-"));
}

/** Torque's `2:ppn=4:gpus=1:bigmem`. */
function parseNodes(text: string): JobDraft {
  if (text.includes("+")) throw new InputError("nodes of several shapes are not supported here; use select");
  const [first = "", ...fields] = text.split(":");
  const draft: JobDraft = /^\d+$/.test(first) ? { nodes: parsePositive(first) } : { hosts: [first] };
  for (const field of fields) {
    if (field.startsWith("ppn=")) draft.cpus = parsePositive(field.slice("ppn=".length));
    else if (field.startsWith("gpus=")) draft.gpus = parseGpuCount(field.slice("gpus=".length));
    else draft.labels = { ...draft.labels, ...parseLabels([field]) };
  }
  return draft;
}

function readPlace(text: string, reader: DirectiveReader): void {
  for (const word of text.split(":")) {
    if (word === "scatter" || word === "vscatter") reader.add({ scatter: true });
    else if (word === "excl" || word === "exclhost") reader.add({ wholeHost: true });
    else if (word === "pack") {
      reader.add({ policy: "pack" });
      reader.warn("place=pack is read as --policy pack: chunks share a host where they fit, and may not");
    } else if (word !== "free" && word !== "shared") reader.unsupported(`-l place=${word}`);
  }
}

function jobResource(name: string, value: string, { warn }: DirectiveReader): JobDraft | undefined {
  switch (name) {
    case "select":
      return parseSelect(value, warn, pbsSize);
    case "nodes":
      return parseNodes(value);
    case "walltime":
      return { timeLimitMs: pbsTime(value) };
    case "mem":
      return { totalMemoryBytes: pbsSize(value) };
    case "pmem":
      return { memoryPerCpuBytes: pbsSize(value) };
    case "procs":
    case "mpiprocs":
      return { tasks: parsePositive(value) };
    case "host":
      return { hosts: [value] };
    case "pvmem":
      return { rlimits: rlimit("as", pbsSize(value)) };
    case "file":
      return { rlimits: rlimit("fsize", pbsSize(value)) };
    case "pcput": {
      const ms = pbsTime(value);
      return ms === null ? {} : { rlimits: rlimit("cpu", Math.ceil(ms / SECOND_MS)) };
    }
    default:
      return chunkResource(name, value, pbsSize);
  }
}

/** Reads the value of `-l`, such as `select=2:ncpus=4,walltime=01:00:00`. */
export function readResourceList(text: string, reader: DirectiveReader): void {
  for (const item of text.split(",")) {
    const [name, value] = within(quoted(item), () => parsePair(item.trim(), "walltime=01:00:00"));
    if (name === "place") {
      readPlace(value, reader);
      continue;
    }
    const draft = within(name, () => jobResource(name, value, reader));
    if (draft) reader.add(draft);
    else reader.unsupported(`-l ${name}`);
  }
}
