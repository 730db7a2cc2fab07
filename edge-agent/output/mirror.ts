import { type ChildProcess, spawn } from "node:child_process";
import { SYSTEM_PATH } from "../../shared/system/find-program.ts";
import type { UnixUser } from "../drivers/driver.ts";
import { tool } from "../launch/tools.ts";
import { becomeUser } from "../launch/unix-users.ts";
import { appendToOwned } from "./owned-file.ts";
import { sizeOf } from "./stream-shipper.ts";

/** Reading a pipe or a device would take the output away from its real reader. */
const READ_PLAIN_FILE = '[ -f "$0" ] && exec "$@" "$0"';

/**
 * Copies a file that the job named into the job directory. Only a job that an agent of 60e846f started needs
 * this, since it writes that file itself. The file is opened only as the job's user.
 */
export class Mirror {
  private reader: ChildProcess | null = null;
  private done: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly source: string,
    private readonly copy: string,
    private readonly unixUser: UnixUser,
  ) {}

  follow(): void {
    if (!this.reader) this.read(["-f", `--pid=${process.pid}`]);
  }

  /** Copies the rest, and stops. */
  async finish(timeoutMs: number): Promise<void> {
    this.reader?.kill("SIGKILL");
    await this.done;
    this.read([]);
    const timer = setTimeout(() => this.reader?.kill("SIGKILL"), timeoutMs);
    await this.done;
    clearTimeout(timer);
  }

  private read(options: string[]): void {
    const tail = [tool("tail"), "-c", `+${sizeOf(this.copy) + 1}`, ...options];
    const [program = "", ...args] = [
      ...becomeUser(this.unixUser),
      "/bin/sh",
      "-c",
      READ_PLAIN_FILE,
      this.source,
      ...tail,
    ];
    const reader = spawn(program, args, {
      cwd: "/",
      env: { PATH: SYSTEM_PATH },
      stdio: ["ignore", "pipe", "ignore"],
    });
    this.reader = reader;
    this.done = new Promise((resolve) => reader.on("close", resolve).on("error", resolve));
    reader.stdout?.on("data", (data: Buffer) => {
      try {
        appendToOwned(this.copy, data);
      } catch {
        // The disk is full; `finish` tries again from where the copy ends.
        reader.kill("SIGKILL");
        reader.stdout.destroy();
      }
    });
  }
}
