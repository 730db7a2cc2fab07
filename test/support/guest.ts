import { spawn } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { bootPastLockups, KERNEL_OPTIONS } from "./guest/emulator.ts";
import { buildInitramfs, guestKernel, pathOf } from "./guest/image.ts";
import { Relay } from "./guest/relay.ts";

export { guestKernel, moduleFiles } from "./guest/image.ts";

/** For `describeUnless`. */
export const guestMissing =
  (process.arch !== "x64" && "the guest runs this machine's programs, which must be x86-64") ||
  (!(existsSync(guestKernel) && ["qemu-system-x86_64", "busybox", "cpio"].every(pathOf)) &&
    "no QEMU guest; run .ci/install.d/guest.sh as root");

/** Emulation on a busy machine is slow. Give this to `beforeAll` and to each test. */
export const GUEST_TIMEOUT_MS = 300_000;

/** CPUs 0-3 are node 0 and 4-7 node 1; each even CPU shares a core with the next. */
function machine(directory, initramfs, { cgroups = "v2", memoryMiB = 2048, small = false, qemuArgs = [] }) {
  const node = (id) => [
    ["-object", `memory-backend-ram,id=ram${id},size=${memoryMiB / 2}M`],
    ["-numa", `node,nodeid=${id},memdev=ram${id},cpus=${id * 4}-${id * 4 + 3}`],
  ];
  const commandLine = `${KERNEL_OPTIONS} transparent_hugepage=never hugepages=16 BERTH_CGROUPS=${cgroups}`;
  return [
    ["-nodefaults", "-no-reboot", "-display", "none", "-nic", "none"],
    ["-accel", "tcg", "-cpu", "Nehalem", "-m", `${memoryMiB}M`],
    ...(small ? [["-smp", "2"]] : [["-smp", "8,sockets=2,cores=2,threads=2"], ...node(0), ...node(1)]),
    ["-kernel", guestKernel, "-initrd", initramfs, "-append", commandLine],
    ["-serial", `file:${join(directory, "console")}`],
    ["-chardev", "stdio,id=control,signal=off", "-device", "virtio-serial"],
    ["-device", "virtserialport,chardev=control"],
    qemuArgs,
  ].flat();
}

/**
 * Boots Linux under emulation, with no network: two NUMA nodes of two cores of two threads, 512 MiB of swap
 * and 16 hugepages of 2 MiB. It has Node, koffi, util-linux and busybox, and the users root and alice.
 *
 * Options: `cgroups` ("v2" or "v1"); `programs` (names or paths, copied with their libraries); `files` and
 * `bundles` (guest path to host path; a bundle's source is compiled to one ES module); `modules` (kernel
 * modules to load); `memoryMiB`; `small` (one node of two CPUs, which is quicker); `qemuArgs`.
 */
export function bootGuest(options = {}) {
  return bootPastLockups(() => startGuest(options));
}

async function startGuest(options) {
  const directory = mkdtempSync(join(tmpdir(), "berth-guest-"));
  const removeFiles = () => rmSync(directory, { recursive: true, force: true });
  const initramfs = await buildInitramfs(directory, options).catch((error) => {
    removeFiles();
    throw error;
  });
  writeFileSync(join(directory, "console"), "");

  // The guest must not outlive a test run that is killed.
  const qemu = spawn("setpriv", [
    "--pdeathsig",
    "KILL",
    "qemu-system-x86_64",
    ...machine(directory, initramfs, options),
  ]);
  let complaints = "";
  qemu.stderr.on("data", (text) => (complaints += text));
  qemu.stdin.on("error", () => {});
  const consoleText = () => readFileSync(join(directory, "console"), "utf8");
  const failure = (what) => new Error(`${what}\n${complaints}\nconsole:\n${consoleText().slice(-4000)}`);

  const send = (message) => qemu.stdin.write(`${JSON.stringify(message)}\n`);
  const relay = new Relay(send);
  const waiting = new Map();
  const exited = new Promise((resolve) => qemu.on("close", resolve)).then(() => {
    for (const settle of waiting.values()) settle({ error: failure("the guest stopped").message });
  });
  createInterface({ input: qemu.stdout }).on("line", (line) => {
    const answer = JSON.parse(line);
    if (answer.port) relay.carry(answer.stream, connect(answer.port, "127.0.0.1"));
    else if (answer.stream) relay.receive(answer);
    else waiting.get(answer.id)?.(answer);
  });
  const answerTo = (id, what) =>
    new Promise((resolve, reject) => {
      const settle = ({ result, error }) => {
        clearTimeout(timer);
        waiting.delete(id);
        if (error === undefined) resolve(result);
        else reject(new Error(error));
      };
      const timer = setTimeout(
        () => settle({ error: failure(`no answer to ${what}`).message }),
        GUEST_TIMEOUT_MS - 20_000,
      );
      waiting.set(id, settle);
    });
  let lastId = 0;
  const ask = async (request) => {
    if (qemu.exitCode !== null || qemu.signalCode !== null) throw failure("the guest has stopped");
    send({ id: ++lastId, ...request });
    return answerTo(lastId, JSON.stringify(request).slice(0, 200));
  };

  const guest = {
    ready: answerTo(0, "the boot"),
    /** Resolves with `{exitCode, signal, stdout, stderr}` once the output closes, so redirect a daemon's. */
    run: (argv, { env, input } = {}) => ask({ argv, env, input }),
    /** Resolves with a script's trimmed output, and rejects if any of its commands fails. */
    async sh(script, settings) {
      const { exitCode, stdout, stderr } = await guest.run(["sh", "-ec", script], settings);
      if (exitCode !== 0) throw new Error(`exit ${exitCode} from: ${script}\n${stdout}${stderr}`);
      return stdout.trim();
    },
    /** Calls an export of a bundle in the guest's resident Node, which spares seconds of start-up. */
    call: (module, name, ...args) => ask({ module, name, args }),
    /** Makes a loopback port of this machine, such as a test cluster's, the same port in the guest. */
    forward: (port) => ask({ port }),
    consoleText,
    async stop() {
      qemu.kill("SIGKILL");
      await exited;
      relay.close();
      removeFiles();
    },
  };
  return guest;
}
