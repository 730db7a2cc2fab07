import type { CgroupSettings } from "../../events/agent-config/cgroups.ts";
import type { AllowEntry } from "../../events/agent-config/devices.ts";
import type { Allocation } from "../../shared/allocation.ts";
import type { Gpu, Topology } from "../../shared/topology.ts";
import type { DeviceAccess } from "../cgroups/limits.ts";
import { isPretendGpu } from "../discovery/pretend.ts";
import { realGpuIds } from "./gpu-ids.ts";
import { characterDevice, type DeviceNodes, NVIDIA_CONTROLS, PHI_CONTROLS } from "./nodes.ts";
import { type DeviceRule, formatRule, mergeRules, overlaps, parseRule } from "./rules.ts";

const NVIDIA_MAJOR = 195;
/** 254 and 255 are nvidia-modeset and nvidiactl. Every other is a GPU, or could become one while a job runs. */
const GPU_MINORS = Array.from({ length: 254 }, (_, minor) => minor);

/** One kind of accelerator, divided between a job and everyone else. */
interface Division {
  own: DeviceRule[];
  foreign: DeviceRule[];
  waived: string[];
}

const present = (nodes: DeviceNodes, names: string[]) => names.flatMap((name) => nodes.named.get(name) ?? []);

function ownGpus({ gpus, mig }: Allocation, topology: Topology): Gpu[] {
  return topology.gpus.filter(
    (gpu) => gpus.some(({ uuid }) => uuid === gpu.uuid) || gpu.mig.some(({ uuid }) => mig.includes(uuid)),
  );
}

function divideGpus(allocation: Allocation, topology: Topology, nodes: DeviceNodes): Division {
  const asked = realGpuIds(allocation);
  if (asked.length === 0 && topology.gpus.length === 0 && !nodes.named.has("nvidiactl"))
    return { own: [], foreign: [], waived: [] };
  const own = ownGpus(allocation, topology);
  const others = topology.gpus.filter((gpu) => !own.includes(gpu));
  const located = own.flatMap((gpu) =>
    gpu.minor === null ? [] : [gpu.uuid, ...gpu.mig.map(({ uuid }) => uuid)],
  );
  const unknown = asked.filter((uuid) => !located.includes(uuid));
  // A GPU of unknown minor could be any that is not known to be another's.
  const isOwn = (minor: number) =>
    unknown.length > 0 ? !others.some((gpu) => gpu.minor === minor) : own.some((gpu) => gpu.minor === minor);
  const devices = (minors: number[], gpus: Gpu[]) => [
    ...minors.map((minor) => characterDevice(NVIDIA_MAJOR, minor)),
    ...gpus.flatMap(({ uuid }) => nodes.drm.get(uuid) ?? []),
  ];
  return {
    own: [
      ...devices(GPU_MINORS.filter(isOwn), own),
      ...(asked.length > 0 ? present(nodes, NVIDIA_CONTROLS) : []),
    ],
    foreign: devices(
      GPU_MINORS.filter((minor) => !isOwn(minor)),
      others,
    ),
    waived:
      unknown.length > 0
        ? [`devices: the device number of ${unknown[0]} is unknown, so other GPUs may be open too`]
        : [],
  };
}

/** The capabilities of other GPUs need no rule: they are of no use without the GPU itself. */
function divideMig(allocation: Allocation, topology: Topology, { caps }: DeviceNodes): Division {
  const parents = ownGpus(allocation, topology).filter(({ mig }) => mig.length > 0);
  const needed = parents.flatMap(({ minor, mig }) =>
    mig
      .filter(({ uuid }) => allocation.mig.includes(uuid))
      .flatMap(({ gpuInstance, computeInstance }) => {
        const instance = `gpu${minor}/gi${gpuInstance}`;
        return [`${instance}/access`, `${instance}/ci${computeInstance}/access`];
      }),
  );
  const onParent = (name: string) => parents.some(({ minor }) => name.startsWith(`gpu${minor}/`));
  const unlisted = needed.find((name) => !caps.has(name));
  return {
    own: needed.flatMap((name) => caps.get(name) ?? []),
    foreign: [...caps]
      .filter(([name]) => onParent(name) && !needed.includes(name))
      .map(([, device]) => device),
    waived: unlisted ? [`devices: /proc/driver/nvidia-caps/mig-minors does not list ${unlisted}`] : [],
  };
}

function dividePhis({ phis }: Allocation, nodes: DeviceNodes): Division {
  const unlisted = phis.find((index) => !nodes.phis.has(index));
  return {
    own: [
      ...phis.flatMap((index) => nodes.phis.get(index) ?? []),
      ...(phis.length > 0 ? present(nodes, PHI_CONTROLS) : []),
    ],
    foreign: [...nodes.phis].filter(([index]) => !phis.includes(index)).map(([, device]) => device),
    waived: unlisted === undefined ? [] : [`devices: the device number of mic${unlisted} is unknown`],
  };
}

/** A file that this host lacks allows nothing, so that one list serves a mixed fleet. */
function rulesOf(entry: AllowEntry, nodes: DeviceNodes): DeviceRule[] {
  if (typeof entry === "string") return parseRule(entry);
  const [name, access, anyMinor] = entry;
  return present(nodes, [name]).map((device) => ({
    ...device,
    access,
    minor: anyMinor ? null : device.minor,
  }));
}

/** Which devices a member may open: its own accelerators and the allow list, or with no list all but other accelerators. */
export function deviceAccess(
  allocation: Allocation,
  topology: Topology,
  { enabled, allow }: CgroupSettings["devices"],
  nodes: DeviceNodes,
): DeviceAccess {
  const divisions = [
    divideGpus(allocation, topology, nodes),
    divideMig(allocation, topology, nodes),
    dividePhis(allocation, nodes),
  ];
  const foreign = divisions.flatMap((division) => division.foreign);
  const waived = allocation.gpus.some(({ uuid }) => isPretendGpu(uuid))
    ? ["gpus: they are pretend, so no program can compute on them"]
    : [];
  if (!enabled) {
    if (foreign.length > 0) waived.push("devices: turned off in this host's config");
    return { policy: null, waived };
  }
  waived.push(...divisions.flatMap((division) => division.waived));
  if (allow === null) return { policy: foreign.length > 0 ? { mode: "deny", rules: foreign } : null, waived };

  const listed = allow.flatMap((entry) => rulesOf(entry, nodes));
  const wide = listed.find((rule) => foreign.some((device) => overlaps(rule, device)));
  if (wide)
    waived.push(
      `devices: this host's allow list has "${formatRule(wide)}", which opens other jobs' accelerators`,
    );
  return {
    policy: { mode: "allow", rules: mergeRules([...listed, ...divisions.flatMap(({ own }) => own)]) },
    waived,
  };
}
