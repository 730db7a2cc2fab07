import { WHOLE_GPU_MILLI } from "../../shared/allocation.ts";
import { InputError } from "../../shared/input-error.ts";
import { printable, quoted } from "../../shared/text.ts";
import { MiB } from "../../shared/units.ts";
import { type Row, readTable } from "./table.ts";

const MAX_CPU_MILLI = 65_536_000;
const MAX_MEMORY_MIB = 2 ** 30;
const MAX_GPUS = 1024;
const MAX_GPUS_IN_ALL = 2_000_000;

export interface TraceNode {
  name: string;
  cpuMilli: number;
  memoryBytes: number;
  gpus: number;
  model: string;
}

export interface TraceJob {
  name: string;
  cpuMilli: number;
  memoryBytes: number;
  /** Over all its GPUs. */
  gpuMilli: number;
  /** Empty allows any. */
  models: string[];
}

function common(row: Row, nameColumn: string) {
  const name = row.text(nameColumn);
  if (name === "") throw row.fault(nameColumn, "is empty; write a name");
  return {
    name,
    cpuMilli: row.whole("cpu_milli", MAX_CPU_MILLI),
    memoryBytes: row.whole("memory_mib", MAX_MEMORY_MIB) * MiB,
  };
}

export function readNodes(text: string, file: string): TraceNode[] {
  const lines = new Map<string, number>();
  const nodes = readTable(text, file, {
    sn: { required: true, aliases: ["name", "node"] },
    cpu_milli: { required: true },
    memory_mib: { required: true },
    gpu: { required: true, aliases: ["gpus"] },
    model: { required: false, aliases: ["gpu_model"] },
  }).map((row) => {
    const node = { ...common(row, "sn"), gpus: row.whole("gpu", MAX_GPUS), model: row.text("model") };
    const first = lines.get(node.name);
    if (first)
      throw row.fault("sn", `${quoted(node.name)} is on line ${first} too; give each node its own name`);
    lines.set(node.name, row.line);
    return node;
  });
  const gpus = nodes.reduce((total, node) => total + node.gpus, 0);
  if (gpus === 0)
    throw new InputError(`${printable(file)} has no node with a GPU, so there is no allocation to measure`);
  if (gpus > MAX_GPUS_IN_ALL)
    throw new InputError(`${printable(file)} has ${gpus} GPUs; the limit is ${MAX_GPUS_IN_ALL}`);
  return nodes;
}

function gpuMilliOf(row: Row): number {
  const gpus = row.whole("num_gpu", MAX_GPUS);
  const milli = row.whole("gpu_milli", WHOLE_GPU_MILLI, gpus === 0 ? 0 : WHOLE_GPU_MILLI);
  if (gpus === 0 && milli > 0)
    throw row.fault("gpu_milli", `is ${milli}, but num_gpu is 0; write 0 here, or 1 there`);
  if (gpus > 0 && milli === 0)
    throw row.fault("gpu_milli", `is 0, but num_gpu is ${gpus}; write 1000 for whole GPUs`);
  if (gpus > 1 && milli < WHOLE_GPU_MILLI)
    throw row.fault("gpu_milli", `is ${milli}, but a share is of one GPU and num_gpu is ${gpus}; write 1000`);
  return gpus * milli;
}

/** How data tools write a cell that has no value. */
const NO_VALUE = /^(nan|n\/?a|#n\/a|null|none|-)?$/i;

export function readJobs(text: string, file: string): TraceJob[] {
  return readTable(text, file, {
    name: { required: true },
    cpu_milli: { required: true },
    memory_mib: { required: true },
    num_gpu: { required: true },
    gpu_milli: { required: false },
    gpu_spec: { required: false },
  }).map((row) => ({
    ...common(row, "name"),
    gpuMilli: gpuMilliOf(row),
    models: row
      .text("gpu_spec")
      .split("|")
      .map((model) => model.trim())
      .filter((model) => !NO_VALUE.test(model)),
  }));
}

/** The models that jobs name and no node has, which is often a slip of the pen. */
export function unknownModels(nodes: readonly TraceNode[], jobs: readonly TraceJob[]): string[] {
  const known = new Set(nodes.map(({ model }) => model.toLowerCase()));
  return [...new Set(jobs.flatMap(({ models }) => models))].filter(
    (model) => !known.has(model.toLowerCase()),
  );
}
