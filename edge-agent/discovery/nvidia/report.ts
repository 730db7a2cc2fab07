import { XMLParser } from "fast-xml-parser";
import { isMapping } from "../../../shared/document/document.ts";
import { KiB } from "../../../shared/units.ts";

export interface GpuProcess {
  pid: number;
  name: string | null;
  memoryBytes: number | null;
}

export interface ReportedMig {
  index: number;
  gpuInstance: number | null;
  computeInstance: number | null;
  memoryBytes: number | null;
}

/** One GPU of `nvidia-smi -q -x`. Any field may be N/A or absent, which is null here. */
export interface ReportedGpu {
  uuid: string | null;
  minor: number | null;
  model: string | null;
  memoryBytes: number | null;
  pciAddress: string | null;
  migEnabled: boolean;
  mig: ReportedMig[];
  /** What the driver says is wrong with it. */
  fault: string | null;
  utilisationPercent: number | null;
  processes: GpuProcess[];
}

const NO_VALUE =
  /^\[?(n\/a|not supported|not available.*|not found|unknown error|insufficient permissions?|gpu is lost|gpu requires reset|err!|.*deprecated.*)?\]?$/i;

function at(node: unknown, path: string): unknown {
  return path.split(".").reduce((inner, key) => (isMapping(inner) ? inner[key] : undefined), node);
}

function all(node: unknown, path: string): unknown[] {
  return [at(node, path) ?? []].flat();
}

function text(node: unknown, path: string): string | null {
  const [value] = all(node, path);
  if (typeof value !== "string") return null;
  const short = value.slice(0, 256).replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
  return NO_VALUE.test(short) ? null : short;
}

function count(node: unknown, path: string): number | null {
  const digits = /^(\d{1,9})\s*%?$/.exec(text(node, path) ?? "")?.[1];
  return digits === undefined ? null : Number(digits);
}

/** Old drivers write MB for MiB. */
function bytes(node: unknown, path: string): number | null {
  const match = /^(\d{1,9})\s*([KMG])i?B$/.exec(text(node, path) ?? "");
  const value = match && Number(match[1]) * KiB ** ("KMG".indexOf(match[2] ?? "") + 1);
  return Number.isSafeInteger(value) ? value : null;
}

/** Writes a PCI address as sysfs does: in lower case, with a domain of four digits or more. */
export function pciAddress(busId: string | null): string | null {
  const match = /^(?:([\da-f]{1,8}):)?([\da-f]{1,2}):([\da-f]{1,2})(\.[0-7])?$/.exec(
    busId?.toLowerCase() ?? "",
  );
  if (!match) return null;
  const [, domain = "", bus = "", device = "", fn = ".0"] = match;
  return `${domain.replace(/^0+/, "").padStart(4, "0")}:${bus.padStart(2, "0")}:${device.padStart(2, "0")}${fn}`;
}

function faultOf(gpu: unknown, xml: string): string | null {
  if (/>\[?GPU is lost\]?</i.test(xml)) return "it has fallen off the bus";
  const action = text(gpu, "gpu_recovery_action") ?? "";
  if (/reset|reboot|drain/i.test(action)) return `the driver asks for this recovery: ${action}`;
  if (text(gpu, "gpu_reset_status.reset_required") === "Yes" || />\[?GPU requires reset\]?</i.test(xml)) {
    return "it needs a reset";
  }
  return text(gpu, "compute_mode") === "Prohibited" ? "its compute mode is Prohibited" : null;
}

function readGpu(gpu: unknown, xml: string): ReportedGpu {
  const processes = [...all(gpu, "processes.process_info"), ...all(gpu, "compute_processes.process_info")];
  return {
    uuid: text(gpu, "uuid"),
    minor: count(gpu, "minor_number"),
    model: text(gpu, "product_name"),
    memoryBytes: bytes(gpu, "fb_memory_usage.total") ?? bytes(gpu, "memory_usage.total"),
    pciAddress: pciAddress(text(gpu, "pci.pci_bus_id")) ?? pciAddress(text(gpu, "@_id")),
    migEnabled: text(gpu, "mig_mode.current_mig") === "Enabled",
    mig: all(gpu, "mig_devices.mig_device").map((device, position) => ({
      index: count(device, "index") ?? position,
      gpuInstance: count(device, "gpu_instance_id"),
      computeInstance: count(device, "compute_instance_id"),
      memoryBytes: bytes(device, "fb_memory_usage.total"),
    })),
    fault: faultOf(gpu, xml),
    utilisationPercent: count(gpu, "utilization.gpu_util"),
    processes: processes.flatMap((entry) => {
      const pid = count(entry, "pid");
      return pid === null
        ? []
        : [{ pid, name: text(entry, "process_name"), memoryBytes: bytes(entry, "used_memory") }];
    }),
  };
}

/** Rewrites what lies between each opening tag and its closing one, in time linear in the text. */
function rewrite(xml: string, tag: string, change: (content: string) => string): string {
  const [before = "", ...rest] = xml.split(`<${tag}>`);
  const parts = rest.map((part) => {
    const end = part.lastIndexOf(`</${tag}>`);
    return end < 0 ? part : change(part.slice(0, end)) + part.slice(end);
  });
  return [before, ...parts].join(`<${tag}>`);
}

/**
 * Each GPU is parsed separately, so that damage to one does not lose the others. `complete` is false if any
 * was unreadable or the report was cut short.
 */
export function parseReport(xml: string): { gpus: ReportedGpu[]; complete: boolean } {
  // nvidia-smi does not escape process names. The list of clocks is dropped: it is most of the text, and some
  // drivers garble it.
  const named = rewrite(xml, "process_name", (name) => name.replaceAll("<", "&lt;"));
  const [, ...sections] = rewrite(named, "supported_clocks", () => "").split(/(?=<gpu[\s>])/);
  const parser = new XMLParser({ ignoreAttributes: false, parseTagValue: false, processEntities: false });
  const gpus = sections.flatMap((section) => {
    const end = section.indexOf("</gpu>");
    if (end < 0) return [];
    try {
      return [readGpu(at(parser.parse(`${section.slice(0, end)}</gpu>`), "gpu"), section)];
    } catch {
      return [];
    }
  });
  return { gpus, complete: gpus.length === sections.length && xml.includes("</nvidia_smi_log>") };
}
