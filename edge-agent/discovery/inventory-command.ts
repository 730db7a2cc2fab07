import { resolve } from "node:path";
import { decodeText } from "../../shared/decode-text.ts";
import { InputError } from "../../shared/input-error.ts";
import { readNamedFile } from "../../shared/system/read-file.ts";
import { printable } from "../../shared/text.ts";
import type { Topology } from "../../shared/topology.ts";
import { configFrom, loadConfig } from "../config/load.ts";
import { describeTopology } from "./describe.ts";
import { discover } from "./discover.ts";
import { parseListing } from "./nvidia/listing.ts";
import { type GpuQuery, NO_GPUS, queryGpus, readReport } from "./nvidia/query.ts";
import { type GpuSettings, MAX_OUTPUT_BYTES } from "./nvidia/run.ts";
import { pretendTopology } from "./pretend.ts";

export interface InventoryOptions {
  root?: string;
  nvidiaSmiXml?: string;
  nvidiaSmiList?: string;
  config?: string;
  json?: boolean;
}

async function readSaved(path: string): Promise<string> {
  return decodeText(await readNamedFile(path, MAX_OUTPUT_BYTES), path);
}

async function findGpus(
  { root, nvidiaSmiXml, nvidiaSmiList }: InventoryOptions,
  settings: GpuSettings,
): Promise<GpuQuery> {
  if (nvidiaSmiXml === undefined) {
    if (nvidiaSmiList !== undefined) throw new InputError("--nvidia-smi-list needs --nvidia-smi-xml too");
    // With --root the files describe another machine, so this machine's GPUs must not be listed.
    return root === undefined || resolve(root) === "/" ? queryGpus(settings) : NO_GPUS;
  }
  const query = await readReport({ text: await readSaved(nvidiaSmiXml), fault: null });
  if (query.fault !== null && query.gpus.length === 0) {
    throw new InputError(
      `${printable(nvidiaSmiXml)} is not a whole XML report; save one with nvidia-smi -q -x`,
    );
  }
  return nvidiaSmiList === undefined
    ? query
    : { ...query, listing: parseListing(await readSaved(nvidiaSmiList)) };
}

function print(topology: Topology, warnings: string[], { json }: InventoryOptions): void {
  const lines = json
    ? [JSON.stringify({ ...topology, warnings }, null, 2)]
    : [...describeTopology(topology), ...warnings.map((warning) => `note: ${warning}`)];
  process.stdout.write(`${lines.join("\n")}\n`);
}

/** `berth-agent inventory`: the hardware as found. */
export async function runInventory(options: InventoryOptions): Promise<void> {
  const { gpus, host, pretend } =
    options.config === undefined ? configFrom() : await loadConfig(options.config);
  const readsSavedFiles = (options.root ?? options.nvidiaSmiXml ?? options.nvidiaSmiList) !== undefined;
  if (pretend && !readsSavedFiles) return print(pretendTopology(host.name, pretend), [], options);
  const query = await findGpus(options, gpus);
  const found = await discover({ root: options.root, gpus, query });
  if (options.root !== undefined && found.topology.cpus.length === 0) {
    throw new InputError(
      `no CPU was found under ${printable(options.root)}; --root names the directory that holds sys and proc`,
    );
  }
  const unsaid = query.missing && found.warnings.length === 0;
  const warnings = [...found.warnings, ...(unsaid ? [`no GPU was looked for: ${query.fault}`] : [])].map(
    printable,
  );
  print(found.topology, warnings, options);
}
