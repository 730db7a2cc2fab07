import { closeSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import { getSystemErrorName } from "node:util";
import { messageOf } from "../../shared/input-error.ts";
import { INSTRUCTION_BYTES } from "./bpf-program.ts";

const SYS_BPF: Partial<Record<NodeJS.Architecture, number>> = { x64: 321, arm64: 280 };
const PROG_LOAD = 5;
const PROG_ATTACH = 8;
const PROG_TYPE_CGROUP_DEVICE = 15;
const ATTACH_CGROUP_DEVICE = 6;
/**
 * With this flag every filter up to the root must agree, so a filter attached lower down cannot override this
 * one.
 */
const ALLOW_MULTI = 2;
/** The size of `union bpf_attr` as far as it is used here. */
const ATTRIBUTE_BYTES = 64;

/** Why no filter can be loaded, as far as that is known without loading native code. */
export function whyNoFilter(): string | null {
  if (SYS_BPF[process.arch] === undefined) return `the device filter does not support ${process.arch}`;
  try {
    createRequire(import.meta.url).resolve("koffi");
    return null;
  } catch {
    return "the device filter needs the koffi package, which is not installed";
  }
}

async function loadSystemCall() {
  const { default: koffi } = await import("koffi");
  const syscall = koffi.load(null).func("long syscall(long number, ...)");
  /** Returns what the call does, or the name of its error. */
  const bpf = (command: number, attributes: Buffer): number | string => {
    const result = Number(
      syscall(SYS_BPF[process.arch], "long", command, "void *", attributes, "long", attributes.length),
    );
    return result < 0 ? getSystemErrorName(-koffi.errno()) : result;
  };
  return { bpf, addressOf: (buffer: Buffer) => koffi.address(buffer) };
}

let loading: ReturnType<typeof loadSystemCall> | undefined;

/**
 * Attaches a device filter to a v2 cgroup, or says why this host cannot. The cgroup holds the program from
 * then on, with no descriptor or pin, so it lasts exactly as long as the cgroup does.
 */
export async function attachFilter(cgroupDirectory: string, program: Buffer): Promise<string | null> {
  const why = whyNoFilter();
  if (why) return why;
  loading ??= loadSystemCall();
  const kernel = await loading.catch(messageOf);
  if (typeof kernel === "string") return `could not load koffi: ${kernel.split("\n")[0]}`;

  // The attributes, the program and an empty licence string share one buffer, so that none is collected
  // during the call.
  const memory = Buffer.alloc(ATTRIBUTE_BYTES + program.length + 1);
  program.copy(memory, ATTRIBUTE_BYTES);
  const programAt = kernel.addressOf(memory) + BigInt(ATTRIBUTE_BYTES);
  memory.writeUInt32LE(PROG_TYPE_CGROUP_DEVICE, 0);
  memory.writeUInt32LE(program.length / INSTRUCTION_BYTES, 4);
  memory.writeBigUInt64LE(programAt, 8);
  memory.writeBigUInt64LE(programAt + BigInt(program.length), 16);
  memory.write("berth_devices", 48);
  const load = () => kernel.bpf(PROG_LOAD, memory.subarray(0, ATTRIBUTE_BYTES));
  let programFd = load();
  // The verifier gives up when a signal arrives, as SIGCHLD does whenever a job ends.
  for (let tries = 0; programFd === "EAGAIN" && tries < 20; tries++) programFd = load();
  if (programFd === "EPERM") return "this user may not load a BPF device filter";
  if (programFd === "ENOSYS" || programFd === "EINVAL") return "this kernel has no BPF device filters";
  if (typeof programFd === "string") throw new Error(`loading the BPF filter failed with ${programFd}`);

  let cgroupFd: number | undefined;
  try {
    cgroupFd = openSync(cgroupDirectory, "r");
    const attributes = Buffer.alloc(ATTRIBUTE_BYTES);
    [cgroupFd, programFd, ATTACH_CGROUP_DEVICE, ALLOW_MULTI].forEach((word, index) => {
      attributes.writeUInt32LE(word, index * 4);
    });
    const result = kernel.bpf(PROG_ATTACH, attributes);
    if (result === "EPERM") return "a cgroup above the agent's forbids further device filters";
    if (typeof result === "string") throw new Error(`attaching the BPF filter failed with ${result}`);
    return null;
  } finally {
    closeSync(programFd);
    if (cgroupFd !== undefined) closeSync(cgroupFd);
  }
}
