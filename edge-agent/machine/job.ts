import { statSync } from "node:fs";
import type { RunCommand } from "../../events/commands.ts";
import type { Signal } from "../../events/names.ts";
import type { Usage } from "../../events/usage.ts";
import type { Allocation } from "../../shared/allocation.ts";
import { formatIdList } from "../../shared/id-list.ts";
import { isRunning } from "../../shared/system/proc.ts";
import { quoteCommand, shorten } from "../../shared/text.ts";
import { limitsFor, onPretendHost } from "../cgroups/index.ts";
import type { Limits } from "../cgroups/types.ts";
import type { Exit } from "../core/ports.ts";
import type { Driver, DriverJob } from "../drivers/driver.ts";
import { runAsUser } from "../launch/accounts.ts";
import type { JobPlaces } from "../launch/environment.ts";
import type { LaunchRecord } from "../launch/launch-record.ts";
import { refetchSecrets } from "../launch/secrets.ts";
import { runTool, tool } from "../launch/tools.ts";
import { MemberOutput } from "../output/member-output.ts";
import type { Enclosure } from "./enclosure.ts";
import { GpuMeter } from "./gpu-meter.ts";
import type { JobDirectory, Placed } from "./job-directory.ts";
import type { Site } from "./site.ts";

const QUICKEST_POLL_MS = 50;

/** A spawn often fails because its asker is ending, whose exit status is the one that tells why. */
const ASKER_FIRST_MS = 10_000;

export function limitsOf(site: Site, command: RunCommand, allocation: Allocation): Limits {
  const settings = site.config.cgroups;
  const limits = limitsFor({ allocation, pids: command.spec.pids, topology: site.survey.topology, settings });
  return site.config.pretend ? onPretendHost(limits, allocation) : limits;
}

/** One member on the real machine, from when it has a directory and an enclosure until they are removed. */
export class Job {
  readonly output: MemberOutput;
  readonly gpuMeter = new GpuMeter();
  readonly driver: Driver | null;
  /** `child` while this agent's own launcher runs; `watched` where its end has to be polled for. */
  launcher: "none" | "child" | "watched" = "none";
  /** When its program was started or, if it is idle, when it was ready. */
  startedAt: number | null = null;
  private recordedLauncher: LaunchRecord["launcher"] = null;
  /** Settles when this agent's own launcher has gone. */
  launcherGone: Promise<unknown> | null = null;
  private exit: Exit | null = null;
  private pollAt = 0;
  private pollMs = QUICKEST_POLL_MS;
  private readonly spawnsAsked = new Map<string, { at: number; waitMs: number }>();

  constructor(
    readonly site: Site,
    readonly key: string,
    readonly command: RunCommand,
    readonly directory: JobDirectory,
    readonly placed: Placed,
    readonly enclosure: Enclosure,
    public allocation: Allocation,
  ) {
    this.output = new MemberOutput(command.ref, directory.path, site.output, () =>
      refetchSecrets(placed.secrets, site.readSecret),
    );
    this.driver = site.survey.drivers.find((driver) => driver.handles(command.spec)) ?? null;
  }

  get places(): JobPlaces {
    const { workingDirectory } = this.placed;
    return { host: this.site.config.host.name, directory: this.directory.reachable, workingDirectory };
  }

  /** On v1, a lone thread that moves itself through `tasks` skips a kernel-wide lock that costs milliseconds. */
  get joinFiles(): string[] {
    const { procsFiles } = this.enclosure;
    return this.placed.cgroup?.version === "v1"
      ? procsFiles.map((file) => file.replace(/cgroup\.procs$/, "tasks"))
      : procsFiles;
  }

  /** The CPUs to pin its processes to, where no cpuset does that. */
  get affinity(): readonly number[] | null {
    if (this.site.config.pretend) return null;
    if (this.placed.cgroup && this.site.survey.hasCpusets) return null;
    return this.allocation.cpus.length > 0 ? this.allocation.cpus : this.site.sharedCpus;
  }

  async pin(): Promise<void> {
    const { affinity } = this;
    const pids = affinity ? this.enclosure.pids().map(String) : [];
    if (!affinity || pids.length === 0) return;
    const each = 'cpus=$1; shift; for pid; do "$0" -a -p -c "$cpus" "$pid"; done';
    await runTool(["/bin/sh", "-c", each, tool("taskset"), formatIdList(affinity), ...pids], {
      timeoutMs: 10_000,
    });
  }

  get forDriver(): DriverJob {
    const { key, command, directory } = this;
    const { account, workingDirectory } = this.placed;
    return {
      key,
      command,
      account,
      directory: directory.reachable,
      workingDirectory,
      cgroupJoinFiles: this.enclosure.procsFiles,
      createFile: (name, content, mode) => directory.createFile(name, content, mode, account),
      createDirectory: (name) => directory.createDirectory(name, account),
      runAsUser: (argv, options) => runAsUser(account, argv, options),
    };
  }

  /** Whether the recorded launcher, and no later process with its pid, still runs. */
  launcherRuns(): boolean {
    if (this.launcher !== "watched") return this.launcher === "child";
    this.recordedLauncher ??= this.directory.readRecord().launcher;
    return this.recordedLauncher?.bootId === this.site.bootId && isRunning(this.recordedLauncher);
  }

  exitOf(): Exit | null {
    if (this.exit || this.startedAt === null) return this.exit;
    if (this.command.idle) {
      this.exit = this.failedSpawn();
      return this.exit;
    }
    if (this.launcherRuns()) return null;
    const { exitCode, step } = this.directory.readRecord();
    // A job whose launcher was killed runs on, though its exit status will be lost.
    if (exitCode === null && this.mainPid() !== null) return null;
    const steps = this.command.spec.steps ?? [];
    const failed = exitCode && step ? steps[step - 1] : undefined;
    const recordedAt = statSync(this.directory.files.record, { throwIfNoEntry: false })?.mtimeMs;
    this.exit = {
      code: exitCode,
      // A file's time comes from a coarse clock, and may lag the start.
      at: exitCode === null ? Date.now() : Math.max(Math.ceil(recordedAt ?? 0), this.startedAt),
      detail: failed
        ? `step ${step} of ${steps.length} (${shorten(quoteCommand(failed), 200)}) exited ${exitCode}`
        : null,
    };
    return this.exit;
  }

  usage(): Usage {
    const own = this.enclosure.usage();
    const waitedFor = this.placed.cgroup || !this.exit ? null : this.directory.readRecord().cpuSeconds;
    return { ...own, cpuSeconds: waitedFor ?? own.cpuSeconds, cpuPercent: null, ...this.gpuMeter.usage };
  }

  async signal(signal: Signal, maybeSent = false): Promise<void> {
    if (this.driver?.signal)
      await this.driver.signal(this.forDriver, signal, {
        mainPid: this.mainPid(),
        pids: this.enclosure.pids(),
        maybeSent,
      });
    else this.enclosure.signal(`SIG${signal}`);
  }

  /** Looks at its output, its spawn requests and its launcher; less often while nothing happens. */
  poll(now: number, slowestMs: number): void {
    if (now < this.pollAt || this.startedAt === null) return;
    const active = this.output.poll(now);
    this.pollMs = active ? QUICKEST_POLL_MS : Math.min(1.5 * this.pollMs, slowestMs);
    this.pollAt = now + this.pollMs;
    this.askForSpawns(now);
    if (this.launcher !== "child" && !this.exit && this.exitOf()) this.site.events?.exited(this.key);
  }

  /** An idle member ends with a spawn that fails, or the member that asked for it would wait for ever. */
  private failedSpawn(): Exit | null {
    for (const path of this.directory.spawnRecords()) {
      const { exitCode, mainPid } = this.directory.readRecord(path);
      const at = Math.ceil(statSync(path).mtimeMs);
      if (!exitCode || (mainPid !== null && Date.now() < at + ASKER_FIRST_MS)) continue;
      const fate = mainPid === null ? "could not start; see its stderr" : `exited ${exitCode}`;
      return { code: exitCode, at, detail: `a process spawned on ${this.places.host} ${fate}` };
    }
    return null;
  }

  /** Nothing acknowledges a request, so each is repeated, ever more rarely. */
  private askForSpawns(now: number): void {
    for (const { target, spawn } of this.driver?.spawnRequests?.(this.forDriver) ?? []) {
      const last = this.spawnsAsked.get(spawn.id);
      if (last && now < last.at + last.waitMs) continue;
      this.spawnsAsked.set(spawn.id, { at: now, waitMs: 4 * (last?.waitMs ?? 500) });
      this.site.events?.spawnAsked(this.key, target, spawn);
    }
  }

  /** Only a process inside the enclosure counts, so a stranger with a reused pid never does. */
  private mainPid(): number | null {
    const { mainPid } = this.directory.readRecord();
    return mainPid && this.enclosure.pids().includes(mainPid) ? mainPid : null;
  }
}
