import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { messageOf } from "../../shared/input-error.ts";
import type { Log } from "../../shared/log.ts";
import { SYSTEM_PATH } from "../../shared/system/find-program.ts";
import { bootId, isRunning, type ProcessId, readStat } from "../../shared/system/proc.ts";
import { SECOND_MS } from "../../shared/units.ts";
import type { Deadline } from "../core/ports.ts";
import { WATCHDOG_SCRIPT } from "../launch/watchdog-script.ts";
import { removeFile } from "./job-directory.ts";

const EXPIRED = ".expired";

/** How the watchdog finds a member's processes. */
export interface WatchedProcesses {
  /** The directory of its cgroup or, if it has none, the `NAME=value` that marks its processes. */
  where: string;
  /** Its program, which leads its session. It is needed only where there is no cgroup. */
  main: ProcessId | null;
  /** Only a container's own processes or an MPI job's ranks get the TERM, since what started them would repeat it. */
  kind: "plain" | "container" | "mpi";
  /** A file that exists once its steps have had containers. */
  stepContainersMark: string;
}

/** The shell reads this clock without starting a program, and setting the date does not move it. */
function onUptimeClock(time: number): number {
  const uptimeMs = Number.parseFloat(fs.readFileSync("/proc/uptime", "utf8")) * SECOND_MS;
  return Math.max(1, Math.ceil((uptimeMs + time - Date.now()) / 10));
}

/** Leaves each deadline where the watchdog's shell finds it. That shell is started with the first deadline. */
export class Watchdog {
  private readonly boot = bootId();
  private readonly watched = new Set<string>();
  private shell: ChildProcess | null = null;

  /** `joinFiles` lead out of the agent's service, so that stopping the service spares the shell. */
  constructor(
    private readonly directory: string,
    private readonly joinFiles: () => readonly string[],
    private readonly log: Log,
  ) {
    fs.mkdirSync(directory, { recursive: true, mode: 0o700 });
  }

  /** A failure is only logged, since the agent keeps the limit itself for as long as it runs. */
  set(key: string, { termAt, killAt }: Deadline, processes: WatchedProcesses): void {
    const { where, main, kind, stepContainersMark } = processes;
    const times = [termAt === null ? 0 : onUptimeClock(termAt), onUptimeClock(killAt)];
    const fields = [this.boot, ...times, main?.pid ?? 0, main?.startTicks ?? 0, kind];
    this.watched.add(key);
    try {
      fs.writeFileSync(this.path(".draft"), `${fields.join(" ")}\n${where}\n${stepContainersMark}\n`);
      fs.renameSync(this.path(".draft"), this.path(key));
      this.start();
    } catch (error) {
      // The file may hold a limit that has since been raised.
      removeFile(this.path(key));
      this.warn(error);
    }
  }

  clear(key: string): void {
    if (!this.watched.delete(key)) return;
    for (const name of [key, key + EXPIRED]) removeFile(this.path(name));
  }

  /** Takes a member over from an earlier agent's watchdog. Returns when that sent it TERM, if it did. */
  adopt(key: string): number | null {
    if (![key, key + EXPIRED].some((name) => fs.existsSync(this.path(name)))) return null;
    this.watched.add(key);
    try {
      this.start();
    } catch (error) {
      this.warn(error);
    }
    const expired = fs.statSync(this.path(key + EXPIRED), { throwIfNoEntry: false });
    return expired ? Math.floor(expired.ctimeMs) : null;
  }

  /** Removes the deadlines of members that the agent does not know. */
  sweep(inUse: (key: string) => boolean): void {
    for (const name of fs.readdirSync(this.directory)) {
      const key = name.endsWith(EXPIRED) ? name.slice(0, -EXPIRED.length) : name;
      if (!name.startsWith(".") && !inUse(key)) removeFile(this.path(name));
    }
  }

  /** Ends the shell, unless it will have work once the agent has gone. */
  async close(): Promise<void> {
    const { shell } = this;
    if (this.watched.size === 0 && shell?.kill("SIGKILL")) await once(shell, "exit");
  }

  private path(name: string): string {
    return `${this.directory}/${name}`;
  }

  private warn(error: unknown): void {
    this.log.warn({ error: messageOf(error) }, "time limits will not be kept if the agent stops");
  }

  private start(): void {
    if (this.shell) return;
    const shell = spawn(
      "/bin/sh",
      ["-c", WATCHDOG_SCRIPT, "berth-watchdog", this.boot, ...this.joinFiles()],
      {
        cwd: this.directory,
        detached: true,
        env: { PATH: SYSTEM_PATH },
        stdio: ["pipe", "ignore", "ignore"],
      },
    );
    shell.on("error", (error) => this.warn(error));
    if (shell.pid === undefined) return;
    this.shell = shell;
    shell.once("exit", () => {
      this.shell = null;
      setTimeout(() => this.restart(), SECOND_MS);
    });
    this.replaceEarlier(shell.pid);
  }

  private restart(): void {
    try {
      if (this.watched.size > 0) this.start();
    } catch (error) {
      this.warn(error);
    }
  }

  /** An earlier agent's watchdog is awake, and would send signals beside this agent's. */
  private replaceEarlier(pid: number): void {
    const record = this.path(".shell");
    const [boot, ...numbers] = fs.existsSync(record) ? fs.readFileSync(record, "utf8").split(" ") : [];
    const [earlier = 0, startTicks = 0] = numbers.map(Number);
    if (boot === this.boot && isRunning({ pid: earlier, startTicks })) process.kill(-earlier, "SIGKILL");
    fs.writeFileSync(record, `${this.boot} ${pid} ${readStat(pid)?.startTicks}`);
  }
}
