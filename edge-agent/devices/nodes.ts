import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { AllowEntry } from "../../events/agent-config/devices.ts";
import type { Topology } from "../../shared/topology.ts";
import type { DeviceRule } from "./rules.ts";

/** Every job with such a card needs these control devices. On their own they give access to no card. */
export const NVIDIA_CONTROLS = ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"];
export const PHI_CONTROLS = ["mic/ctrl", "mic/scif"];

/** The device numbers of this host. Each rule gives full access to one device. */
export interface DeviceNodes {
  /** By name under /dev, for those that exist. */
  named: Map<string, DeviceRule>;
  /** The /dev/dri nodes of each GPU, by UUID. They also give access to the card. */
  drm: Map<string, DeviceRule[]>;
  /** By the driver's name for each MIG capability, such as `gpu0/gi1/ci0/access`. */
  caps: Map<string, DeviceRule>;
  /** By card index. */
  phis: Map<number, DeviceRule>;
}

export const characterDevice = (major: number, minor: number): DeviceRule => ({
  type: "c",
  major,
  minor,
  access: "rwm",
});

/** A driver that is not loaded has none of its files, which is not an error. */
function orElse<T>(read: () => T, absent: T): T {
  try {
    return read();
  } catch {
    return absent;
  }
}
const textOf = (path: string) => orElse(() => readFileSync(path, "utf8"), "");
const namesIn = (path: string) => (existsSync(path) ? orElse(() => readdirSync(path), []) : []);

function deviceAt(path: string): DeviceRule | null {
  const stats = orElse(() => statSync(path, { bigint: true, throwIfNoEntry: false }), undefined);
  if (!stats?.isCharacterDevice() && !stats?.isBlockDevice()) return null;
  // Linux splits the minor around the major's 12 bits.
  const major = Number((stats.rdev >> 8n) & 0xfffn);
  const minor = Number((stats.rdev & 0xffn) | ((stats.rdev >> 12n) & 0xfff00n));
  return { ...characterDevice(major, minor), type: stats.isBlockDevice() ? "b" : "c" };
}

function sysfsDevice(directory: string): DeviceRule[] {
  const match = /^(\d+):(\d+)/.exec(textOf(join(directory, "dev")));
  return match ? [characterDevice(Number(match[1]), Number(match[2]))] : [];
}

function drmDevices(root: string, pciAddress: string): DeviceRule[] {
  // nvidia-smi writes the domain with eight digits, in capitals.
  const address = pciAddress.toLowerCase().replace(/^0+(?=[\da-f]{4}:)/, "");
  const directory = join(root, "sys/bus/pci/devices", address, "drm");
  return namesIn(directory).flatMap((name) => sysfsDevice(join(directory, name)));
}

function migCapabilities(root: string): DeviceNodes["caps"] {
  const major = /^\s*(\d+) nvidia-caps$/m.exec(textOf(join(root, "proc/devices")))?.[1];
  if (major === undefined) return new Map();
  const lines = textOf(join(root, "proc/driver/nvidia-caps/mig-minors")).matchAll(/^(\S+)\s+(\d+)\s*$/gm);
  return new Map(
    [...lines].map(([, name = "", minor]) => [name, characterDevice(Number(major), Number(minor))]),
  );
}

export function readDeviceNodes({ gpus }: Topology, allow: readonly AllowEntry[], root: string): DeviceNodes {
  const listed = allow.flatMap((entry) => (typeof entry === "string" ? [] : [entry[0]]));
  const mic = join(root, "sys/class/mic");
  return {
    named: new Map(
      [...NVIDIA_CONTROLS, ...PHI_CONTROLS, ...listed].flatMap((name) => {
        const device = deviceAt(join(root, resolve("/dev", name)));
        return device ? [[name, device]] : [];
      }),
    ),
    drm: new Map(gpus.map(({ uuid, pciAddress }) => [uuid, pciAddress ? drmDevices(root, pciAddress) : []])),
    caps: gpus.some(({ mig }) => mig.length > 0) ? migCapabilities(root) : new Map(),
    phis: new Map(
      namesIn(mic)
        .filter((name) => /^mic\d+$/.test(name))
        .flatMap((name) => sysfsDevice(join(mic, name)).map((device) => [Number(name.slice(3)), device])),
    ),
  };
}
