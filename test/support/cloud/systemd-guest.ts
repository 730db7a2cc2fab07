import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { execa } from "execa";
import { eventually } from "../cluster.ts";
import { bootPastLockups, KERNEL_OPTIONS } from "../guest/emulator.ts";
import { guestKernel, moduleFiles } from "../guest/image.ts";

const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "berth-test");
const image = join(cache, "systemd/root.img");

export const systemdGuestMissing =
  !(existsSync(guestKernel) && existsSync(image)) &&
  "there is no systemd guest; run .ci/install.d/guest.sh and .ci/install.d/packages.sh";

/** Where the guest finds the one port of this machine that it can reach. */
export const HOST_ADDRESS = "10.0.2.100";

const SHELL_UNIT = `[Service]
ExecStart=/bin/sh -c 'exec </dev/ttyS1 >/dev/ttyS1 2>&1; stty raw -echo; echo ready; cat | sh'
`;

/** Debian with systemd as pid 1 and cgroup v2, under software emulation, with a root shell on a serial line. */
export class SystemdGuest {
  #said = "";
  #commands = 0;

  /** `files` appear in /root. */
  async start({ folder, files, port }) {
    const disk = join(folder, "root.img");
    const modules = moduleFiles(["virtio_pci", "virtio_net"]);
    this.console = join(folder, "console.log");
    writeFileSync(join(folder, "shell.service"), SHELL_UNIT);
    await execa("cp", ["--sparse=always", image, disk]);
    const copies = [...files, ...modules, "/bin/busybox"].map((file) => `write ${file} ${basename(file)}`);
    const unit = ["cd /etc/systemd/system", `write ${folder}/shell.service shell.service`];
    await execa("debugfs", ["-w", "-f", "-", disk], {
      input: ["cd /root", ...copies, ...unit, ""].join("\n"),
    });

    await bootPastLockups(() => this.#boot(disk, port));
    const load = modules.map((file) => `/root/busybox insmod /root/${basename(file)}`).join("\n");
    await this.run(`${load}\nip link set eth0 up\nip address add 10.0.2.15/24 dev eth0`);
  }

  #boot(disk, port) {
    const options =
      "root=/dev/nvme0n1 rootwait rw net.ifnames=0 systemd.wants=shell.service systemd.mask=getty.target";
    const forward = `tcp:${HOST_ADDRESS}:${port}-cmd:/bin/busybox nc 127.0.0.1 ${port}`;
    const machine = [
      ["-nodefaults", "-display", "none", "-no-reboot"],
      ["-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "1G"],
      ["-kernel", guestKernel, "-append", `${KERNEL_OPTIONS} ${options}`],
      ["-drive", `file=${disk},format=raw,if=none,id=root,cache=unsafe`],
      ["-device", "nvme,drive=root,serial=1"],
      ["-nic", `user,model=virtio-net-pci,restrict=on,guestfwd=${forward}`],
      ["-serial", `file:${this.console}`, "-serial", "stdio"],
    ];
    writeFileSync(this.console, "");
    this.qemu = execa("qemu-system-x86_64", machine.flat(), {
      reject: false,
      buffer: false,
      killSignal: "SIGKILL",
    });
    for (const stream of [this.qemu.stdout, this.qemu.stderr]) {
      stream.on("data", (chunk) => {
        this.#said += chunk;
      });
    }
    return { ready: this.#hear(/ready\n/), consoleText: () => this.#consoleText(), stop: () => this.stop() };
  }

  #consoleText() {
    return readFileSync(this.console, "utf8");
  }

  /** Runs a script as root and gives its output. Throws unless it exits 0. */
  async run(script) {
    const end = `end-of-command-${++this.#commands}`;
    this.#said = "";
    const encoded = Buffer.from(script).toString("base64");
    this.qemu.stdin.write(
      `echo ${encoded} | base64 -d >/root/script; sh -e /root/script </dev/null 2>&1; echo ${end} $?\n`,
    );
    const [, output, status] = await this.#hear(new RegExp(`^(.*)${end} (\\d+)\n`, "s"));
    if (status !== "0") throw new Error(`the guest's script exited ${status}:\n${script}\n${output}`);
    return output.trim();
  }

  async stop() {
    this.qemu?.kill();
    await this.qemu;
  }

  async #hear(pattern) {
    const { qemu } = this;
    const heard = () => {
      if (qemu.exitCode !== null || qemu.signalCode !== null) throw new Error("QEMU exited");
      return pattern.exec(this.#said);
    };
    return eventually(`the guest to say ${pattern}`, heard, 400_000).catch((error) => {
      throw new Error(`${error.message}\n${this.#said}\n${this.#consoleText().slice(-3000)}`);
    });
  }
}
