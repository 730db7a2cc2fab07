import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { RunCommand } from "../../events/commands.ts";
import { chunksOf } from "../../events/job-spec.ts";
import type { Signal } from "../../events/names.ts";
import type { Usage } from "../../events/usage.ts";
import type { Allocation } from "../../shared/allocation.ts";
import { STOPPED_STATUS, stoppedMark } from "../../shared/container-names.ts";
import { formatIdList } from "../../shared/id-list.ts";
import { signalNumber } from "../../shared/signals.ts";
import { switchPath } from "../../shared/switches.ts";
import { isInit } from "../../shared/system/container-init.ts";
import { isRunning, readStat } from "../../shared/system/proc.ts";
import { quoteCommand, shorten } from "../../shared/text.ts";
import { MINUTE_MS } from "../../shared/units.ts";
import { writeText } from "../cgroups/files.ts";
import { limitsFor, onPretendHost } from "../cgroups/index.ts";
import type { Limits } from "../cgroups/types.ts";
import { namesNoMemory } from "../core/outcome.ts";
import type { Deadline, Exit } from "../core/ports.ts";
import { containerName } from "../drivers/container/names.ts";
import type { Driver, DriverJob } from "../drivers/driver.ts";
import type { JobLocation } from "../launch/job-location.ts";
import type { LaunchRecord } from "../launch/launch-record.ts";
import { runTool, tool } from "../launch/tools.ts";
import { runAsUser } from "../launch/unix-users.ts";
import { MemberOutput } from "../output/member-output.ts";
import { servesApptainerFiles } from "./apptainer.ts";
import type { MachineContext } from "./context.ts";
import { GpuMeter } from "./gpu-meter.ts";
import type { JobDirectory, MemberSetup } from "./job-directory.ts";
import { MemberFreezer } from "./member-freezer.ts";
import type { MemberProcesses } from "./member-processes.ts";
import type { MemberSteps } from "./member-steps.ts";

const MIN_POLL_MS = 50;

/**
 * A spawn often fails because the member that asked for it is ending. This wait lets that member's exit
 * status be reported first.
 */
const REQUESTER_WAIT_MS = 10_000;

export function limitsOf(context: MachineContext, command: RunCommand, allocation: Allocation): Limits {
  const settings = context.config.cgroups;
  const limits = limitsFor({
    allocation,
    pids: command.spec.pids,
    namesSwap: chunksOf(command.spec).every(({ resources }) => resources.swapBytes !== null),
    namesNoMemory: namesNoMemory(command.spec),
    topology: context.inspector.topology,
    settings,
  });
  return context.config.pretend ? onPretendHost(limits, allocation) : limits;
}

/** One member on the real machine, from when its directory and cgroup are made until they are removed. */
export class LinuxMember {
  readonly output: MemberOutput;
  readonly gpuMeter = new GpuMeter();
  readonly driver: Driver | null;
  readonly freezer: MemberFreezer;
  /**
   * `child` means that this agent started the launcher, and will hear when the program exits. `watched` means
   * that it will not, so the launcher must be polled.
   */
  launcher: "none" | "child" | "watched" = "none";
  /** When its program was started or, if it is idle, when it was ready. */
  startedAt: number | null = null;
  /** It is null until a step is asked for. */
  steps: MemberSteps | null = null;
  /** Once this is set, nothing more may be started in it. */
  isKilled = false;
  private recordedLauncher: LaunchRecord["launcher"] = null;
  /** Resolves when a launcher that this agent started has exited. */
  launcherGone: Promise<unknown> | null = null;
  private exit: Exit | null = null;
  private hadUncountedOomKill = false;
  private pollAt = 0;
  private pollMs = MIN_POLL_MS;
  private readonly spawnsAsked = new Map<string, { at: number; waitMs: number }>();

  constructor(
    readonly context: MachineContext,
    readonly key: string,
    public command: RunCommand,
    readonly directory: JobDirectory,
    readonly setup: MemberSetup,
    readonly processes: MemberProcesses,
    public allocation: Allocation,
  ) {
    this.output = new MemberOutput(setup, directory.files, context.output);
    this.freezer = new MemberFreezer(processes, `${directory.path}/paused`);
    this.driver = context.inspector.drivers.find((driver) => driver.handles(command.spec)) ?? null;
  }

  get location(): JobLocation {
    const { workingDirectory, temporaryDirectory, unixUser, unenforced } = this.setup;
    const { config, inspector } = this.context;
    const hasOpenDevices = unenforced.some((note) => /^(devices|gpus):/.test(note));
    return {
      host: config.host.name,
      switches: switchPath(config.host.labels),
      directory: this.directory.reachable,
      ...{ workingDirectory, temporaryDirectory, unixUser },
      hostGpus: inspector.topology.gpus,
      ignoresGpus: !config.gpus.discover && !config.pretend,
      seesOnlyItsGpus: this.command.spec.container !== undefined || !hasOpenDevices,
    };
  }

  /** On v1, a lone thread that moves itself through `tasks` skips a kernel-wide lock that costs milliseconds. */
  get joinFiles(): string[] {
    const { procsFiles } = this.processes;
    return this.setup.cgroup?.version === "v1"
      ? procsFiles.map((file) => file.replace(/cgroup\.procs$/, "tasks"))
      : procsFiles;
  }

  /** The CPUs to pin its processes to, where no cpuset does that. */
  get affinity(): readonly number[] | null {
    if (this.context.config.pretend) return null;
    if (this.setup.cgroup && this.context.inspector.hasCpusets) return null;
    return this.allocation.cpus.length > 0 ? this.allocation.cpus : this.context.sharedCpus;
  }

  async pin(): Promise<void> {
    const { affinity } = this;
    const pids = affinity ? this.processes.pids().map(String) : [];
    if (!affinity || pids.length === 0) return;
    const each = 'cpus=$1; shift; for pid; do "$0" -a -p -c "$cpus" "$pid"; done';
    await runTool(["/bin/sh", "-c", each, tool("taskset"), formatIdList(affinity), ...pids], {
      timeoutMs: 10_000,
    });
  }

  get forDriver(): DriverJob {
    const { key, command, directory } = this;
    const { unixUser, workingDirectory } = this.setup;
    return {
      key,
      command,
      unixUser,
      directory: directory.reachable,
      agentDirectory: directory.path,
      workingDirectory,
      graceMs: command.spec.graceMs ?? this.context.config.jobs.grace,
      cgroupJoinFiles: this.processes.procsFiles,
      fatalOomCounter: this.fatalOomCounter,
      hostGpus: this.context.inspector.topology.gpus,
      pids: () => this.processes.pids(),
      hasHadStepContainers: () => existsSync(directory.stepContainersMark),
      isSuspended: () => this.freezer.isSuspended(),
      takeIn: (pid) => {
        for (const file of this.processes.procsFiles) writeText(file, `${pid}`);
        return this.pin();
      },
      whilePaused: (work) => this.freezer.whilePaused(work),
      createFile: (name, content, mode) => directory.createFile(name, content, mode, unixUser),
      createDirectory: (name) => directory.createDirectory(name, unixUser),
      runAsUser: (argv, options) => runAsUser(unixUser, argv, options),
    };
  }

  /** Whether the recorded launcher, and no later process with its pid, still runs. */
  launcherRuns(): boolean {
    if (this.launcher !== "watched") return this.launcher === "child";
    this.recordedLauncher ??= this.directory.readRecord().launcher;
    return this.recordedLauncher?.bootId === this.context.bootId && isRunning(this.recordedLauncher);
  }

  /** The pids of the launchers that still run: the program's, and those of its spawns. */
  launcherPids(): number[] {
    const spawned = this.directory.spawnRecords().flatMap((path) => {
      const { launcher } = this.directory.readRecord(path);
      return launcher?.bootId === this.context.bootId && isRunning(launcher) ? launcher.pid : [];
    });
    const own = this.launcherRuns() ? this.directory.readRecord().launcher : null;
    return own ? [own.pid, ...spawned] : spawned;
  }

  lostOutput(): string | null {
    const { directory } = this;
    return this.startedAt === null
      ? null
      : this.output.loss([directory.files.record, ...directory.spawnRecords()]);
  }

  exitOf(): Exit | null {
    if (this.exit || this.startedAt === null) return this.exit;
    if (this.command.idle) {
      this.exit = this.failedSpawn();
      return this.exit;
    }
    if (this.launcher === "child") return null;
    const launcherRuns = this.launcherRuns();
    const { exitCode, signal, step } = this.directory.readRecord();
    if (exitCode === null && launcherRuns) return null;
    // A job whose launcher was killed runs on, though its exit status will be lost.
    if (exitCode === null && this.mainPid() !== null) return null;
    const steps = this.command.spec.steps ?? [];
    // The steps of a container's launch are its engine's, and not the job's.
    const failed = exitCode && step && !this.command.spec.container ? steps[step - 1] : undefined;
    const recordedAt = statSync(this.directory.files.record, { throwIfNoEntry: false })?.mtimeMs;
    // podman, and the shell that chains several steps, turn a signal into a status.
    const isDirect = !this.command.spec.container && steps.length < 2;
    const wasStopped =
      this.command.spec.container &&
      existsSync(`${this.directory.reachable}/${stoppedMark(containerName(this))}`);
    const failedStep =
      failed && `step ${step} of ${steps.length} (${shorten(quoteCommand(failed), 200)}) exited ${exitCode}`;
    this.exit = {
      code: wasStopped && exitCode === 0 ? STOPPED_STATUS : exitCode,
      ...(isDirect && signal !== null && Number(exitCode) > 128 && { signal }),
      // A file's time comes from a coarse clock, and may lag the start.
      at: exitCode === null ? Date.now() : Math.max(Math.ceil(recordedAt ?? 0), this.startedAt),
      detail: wasStopped ? "an operator stopped its container" : (failedStep ?? null),
    };
    return this.exit;
  }

  /** The cgroup's file that counts kills for memory. */
  get oomCounter(): string | null {
    const { cgroup } = this.setup;
    const file = cgroup?.version === "v1" ? "memory.oom_control" : "memory.events";
    return cgroup?.paths.memory ? `${cgroup.paths.memory}/${file}` : null;
  }

  get fatalOomCounter(): string | null {
    return this.command.spec.allowOomKills ? null : this.oomCounter;
  }

  async findUncountedOomKill(): Promise<void> {
    this.hadUncountedOomKill ||=
      (await this.driver?.hadOomKill?.(this.forDriver)) || (await this.kernelLogsOomKill());
  }

  /** v1 counts a kill only in the victim's own cgroup, which a job of root's may have made and removed again. */
  private async kernelLogsOomKill(): Promise<boolean> {
    const { cgroup, unixUser } = this.setup;
    if (cgroup?.version !== "v1" || !cgroup.paths.memory || unixUser.uid !== 0) return false;
    const { oomKills, limitHits } = this.processes.usage();
    if (oomKills || !(limitHits.memory || limitHits.swap)) return false;
    const beneath = `/${cgroup.paths.memory.split("/").slice(-2).join("/")}/`;
    const search = ["/bin/sh", "-c", 'dmesg | grep -aF oom-kill: | grep -qF -e "$0"', beneath];
    return (await runTool(search, { timeoutMs: MINUTE_MS })).exitCode === 0;
  }

  usage(): Usage {
    const own = { ...this.processes.usage() };
    if (this.hadUncountedOomKill) own.oomKills ||= 1;
    const waitedFor = this.setup.cgroup || !this.exit ? null : this.directory.readRecord().cpuSeconds;
    return { ...own, cpuSeconds: waitedFor ?? own.cpuSeconds, cpuPercent: null, ...this.gpuMeter.usage };
  }

  /** Those of the containers that Berth started for it or for its steps. */
  containerInits(): number[] {
    const { command, steps, processes } = this;
    if (!command.spec.container && !steps) return [];
    return processes.pids().filter((pid) => (command.spec.container || steps?.isRelay(pid)) && isInit(pid));
  }

  async signal(signal: Signal, maybeSent = false): Promise<void> {
    const { driver, steps, processes } = this;
    const isSpared = (pid: number) => signal !== "KILL" && (steps?.isRelay(pid) || servesApptainerFiles(pid));
    if (!driver?.signal) return void processes.signal(signalNumber(signal), isSpared);
    const pids = processes.pids().filter((pid) => !isSpared(pid));
    await driver.signal(this.forDriver, signal, { mainPid: this.mainPid(), pids, maybeSent });
  }

  setDeadline(deadline: Deadline | null): void {
    const { watchdog } = this.context;
    if (!deadline) {
      watchdog.clear(this.key);
      return;
    }
    const { spec } = this.command;
    const cgroup = this.processes.procsFiles[0];
    const mainPid = cgroup ? null : this.mainPid();
    const where = cgroup ? dirname(cgroup) : this.directory.processMark;
    const main = mainPid === null ? null : readStat(mainPid);
    watchdog.set(this.key, deadline, {
      where,
      main,
      kind: spec.container ? "container" : spec.mpi ? "mpi" : "plain",
      stepContainersMark: this.directory.stepContainersMark,
    });
  }

  /** Checks the member's output, spawn requests and launcher. It does so less often while nothing happens. */
  poll(now: number, maxPollMs: number): void {
    if (now < this.pollAt || this.startedAt === null) return;
    const active = this.output.poll(now);
    this.pollMs = active ? MIN_POLL_MS : Math.min(1.5 * this.pollMs, maxPollMs);
    this.pollAt = now + this.pollMs;
    this.askForSpawns(now);
    this.steps?.reportRecords();
    if (this.launcher !== "child" && !this.exit && this.exitOf()) this.context.events?.exited(this.key);
  }

  /**
   * An idle member ends when a spawn in it fails. Otherwise the member that asked for the spawn would wait
   * for ever.
   */
  private failedSpawn(): Exit | null {
    for (const path of this.directory.spawnRecords()) {
      const { exitCode, mainPid } = this.directory.readRecord(path);
      const at = Math.ceil(statSync(path).mtimeMs);
      if (!exitCode || (mainPid !== null && Date.now() < at + REQUESTER_WAIT_MS)) continue;
      const fate = mainPid === null ? "could not start; see its stderr" : `exited ${exitCode}`;
      return { code: exitCode, at, detail: `a process spawned on ${this.location.host} ${fate}` };
    }
    return null;
  }

  /** Spawn requests are never acknowledged, so each is repeated at growing intervals. */
  private askForSpawns(now: number): void {
    for (const { target, spawn } of this.driver?.spawnRequests?.(this.forDriver) ?? []) {
      const last = this.spawnsAsked.get(spawn.id);
      if (last && now < last.at + last.waitMs) continue;
      this.spawnsAsked.set(spawn.id, { at: now, waitMs: 4 * (last?.waitMs ?? 500) });
      this.context.events?.spawnAsked(this.key, target, spawn);
    }
  }

  /**
   * The pid counts only while it is among the member's processes, since another process may have reused it.
   */
  mainPid(): number | null {
    const { mainPid } = this.directory.readRecord();
    return mainPid && this.processes.pids().includes(mainPid) ? mainPid : null;
  }
}
