import { readdirSync, rmSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { OperateCommand, RunCommand, Spawn } from "../../events/commands.ts";
import type { Signal } from "../../events/names.ts";
import type { OperationResult } from "../../events/operations.ts";
import type { MemberResult } from "../../events/reports.ts";
import { Usage } from "../../events/usage.ts";
import type { Allocation } from "../../shared/allocation.ts";
import { messageOf } from "../../shared/input-error.ts";
import { readStat } from "../../shared/system/proc.ts";
import { SECOND_MS } from "../../shared/units.ts";
import type { Machine, MachineEvents } from "../core/ports.ts";
import { StartFailure } from "../drivers/driver.ts";
import { refetchSecrets } from "../launch/secrets.ts";
import { shrinkWhenCalm } from "../lean-heap.ts";
import { sweep } from "../operations/sweep.ts";
import { MemberOutput } from "../output/member-output.ts";
import type { Enclosure } from "./enclosure.ts";
import { describeSurvivors, finishJob, killJob } from "./finishing.ts";
import { type Job, limitsOf } from "./job.ts";
import { JobDirectory } from "./job-directory.ts";
import { place, reopen } from "./placing.ts";
import type { Site } from "./site.ts";
import { begin, spawnIn, writeEnvironmentFile } from "./starting.ts";

const TICK_MS = 100;
/** Over all quiet jobs, so that the cost of watching them does not grow with their number. */
const QUIET_POLLS_A_SECOND = 200;

/** The real kernel behind the core's `Machine` port. */
export class LinuxMachine implements Machine {
  readonly bootId: string;
  private readonly jobs = new Map<string, Job>();
  private ticker: NodeJS.Timeout | null = null;

  constructor(private readonly site: Site) {
    this.bootId = site.bootId;
    this.shipBacklog();
  }

  listen(events: MachineEvents): void {
    this.site.events = events;
  }

  describe() {
    return this.site.survey.look((pid) => this.keyOf(pid) !== null);
  }

  /** The member that a process belongs to. */
  private keyOf(pid: number): string | null {
    const enclosures = [...this.jobs].map(([name, { enclosure }]) => [name, enclosure] as const);
    const cgroups = this.site.cgroups.tree?.list().map((cgroup) => [cgroup.name, cgroup] as const);
    return (cgroups ?? enclosures).find(([, enclosure]) => enclosure.pids().includes(pid))?.[0] ?? null;
  }

  list(): string[] {
    return this.site.cgroups.tree?.list().map(({ name }) => name) ?? [];
  }

  async start(command: RunCommand, stopped: AbortSignal) {
    try {
      const job = this.keep(await place(this.site, command));
      job.startedAt = await begin(job, stopped);
      return { startedAt: job.startedAt, unenforced: job.placed.unenforced };
    } catch (error) {
      const isSystemError = error instanceof Error && "syscall" in error;
      const failure = error instanceof StartFailure ? error.failure : isSystemError ? "host" : "unknown";
      const exitCode = error instanceof StartFailure ? error.exitCode : undefined;
      return { failure, reason: messageOf(error), exitCode } as const;
    }
  }

  async adopt(command: RunCommand, allocation: Allocation) {
    const job = await reopen(this.site, command, allocation);
    if (job) this.keep(job);
    return job?.startedAt ? { startedAt: job.startedAt, unenforced: job.placed.unenforced } : null;
  }

  exitOf(key: string) {
    return this.jobs.get(key)?.exitOf() ?? null;
  }

  hasProcesses(key: string): boolean {
    return (this.enclosureOf(key)?.pids().length ?? 0) > 0;
  }

  usage(key: string): Usage {
    return this.jobs.get(key)?.usage() ?? Usage.parse({});
  }

  async reshape(key: string, allocation: Allocation) {
    const job = this.job(key);
    const outcome = await job.enclosure.update(limitsOf(this.site, job.command, allocation));
    if (!outcome.applied) return { refusal: outcome.refusal };
    job.allocation = allocation;
    await job.pin();
    this.orWarn(key, () => writeEnvironmentFile(job, { ...job.command, allocation }));
    return { unenforced: outcome.unenforced };
  }

  share(cpus: readonly number[]): void {
    this.site.sharedCpus = cpus;
    this.orWarn("zero-CPU jobs", () => this.site.cgroups.tree?.shareCpus(cpus));
    for (const job of this.jobs.values()) {
      if (job.allocation.cpus.length === 0 && job.affinity) job.pin().catch(this.warner(job.key));
    }
  }

  async freeze(key: string, frozen: boolean): Promise<void> {
    const { enclosure } = this.job(key);
    if (frozen) await enclosure.freeze();
    else enclosure.thaw();
  }

  signal(key: string, signal: Signal): Promise<void> {
    return this.job(key).signal(signal);
  }

  async terminate(key: string, maybeSent: boolean): Promise<void> {
    const job = this.job(key);
    await job.signal("TERM", maybeSent);
    // A process that was sent STOP acts on TERM only once it is continued.
    for (const pid of job.enclosure.pids()) {
      if (readStat(pid)?.state === "T") this.orWarn(key, () => process.kill(pid, "SIGCONT"));
    }
  }

  spawn(key: string, spawn: Spawn): Promise<void> {
    return spawnIn(this.job(key), spawn);
  }

  async kill(key: string): Promise<string | null> {
    const job = this.jobs.get(key);
    if (job) return killJob(job);
    return describeSurvivors((await this.enclosureOf(key)?.kill(this.site.config.jobs.killTimeout)) ?? []);
  }

  async finish(key: string, result: MemberResult, note: string | null) {
    const job = this.jobs.get(key);
    if (job) return finishJob(job, result, note);
    return result.cause === "lost" ? null : { stdoutBytes: 0, stderrBytes: 0, truncated: false };
  }

  async remove(key: string): Promise<void> {
    const enclosure = this.enclosureOf(key);
    this.jobs.delete(key);
    await enclosure?.remove();
    const { roots } = this.site;
    const directory = new JobDirectory(roots, key);
    directory.retire();
    if (roots.reachable !== roots.jobs && !directory.removePlainFiles()) await sweep(roots.reachable, key);
  }

  async sweep(inUse: (key: string) => boolean): Promise<void> {
    const { roots, config, log } = this.site;
    for (const key of await readdir(roots.jobs)) {
      if (inUse(key)) continue;
      // Retiring a directory is its last change.
      const { mtimeMs } = await stat(join(roots.jobs, key));
      if (Date.now() - mtimeMs < config.jobs.retention) continue;
      const result = await sweep(roots.jobs, key);
      if (!result.ok) log.warn({ member: key, result }, "cannot remove a job's directory");
    }
  }

  async operate(command: OperateCommand): Promise<OperationResult> {
    const { runOperation } = await import("../operations/run-operation.ts");
    return runOperation(command, {
      config: this.site.config,
      jobs: () => [...this.jobs.values()].map((job) => job.forDriver),
      jobOf: (pid) => (this.keyOf(pid) ?? this.keyOfLauncher(pid))?.split(".")[1] ?? null,
    });
  }

  private keyOfLauncher(pid: number): string | null {
    const isItsLauncher = (job: Job) =>
      job.directory.readRecord().launcher?.pid === pid && job.launcherRuns();
    return [...this.jobs.values()].find(isItsLauncher)?.key ?? null;
  }

  private job(key: string): Job {
    const job = this.jobs.get(key);
    if (!job) throw new Error(`${key} has no directory on this host`);
    return job;
  }

  private enclosureOf(key: string): Enclosure | undefined {
    return this.jobs.get(key)?.enclosure ?? this.site.cgroups.tree?.list().find(({ name }) => name === key);
  }

  /** One timer serves all jobs, and an idle agent has none. */
  private keep(job: Job): Job {
    this.jobs.set(job.key, job);
    this.ticker ??= setInterval(() => this.tick(), TICK_MS);
    return job;
  }

  private tick(): void {
    const now = Date.now();
    const slowestMs = Math.max(SECOND_MS, (SECOND_MS * this.jobs.size) / QUIET_POLLS_A_SECOND);
    const gpuHolders: Job[] = [];
    for (const job of this.jobs.values()) {
      this.orWarn(job.key, () => job.poll(now, slowestMs));
      if (job.allocation.gpus.length + job.allocation.mig.length > 0) gpuHolders.push(job);
    }
    if (gpuHolders.length > 0) this.site.survey.sampleGpus(gpuHolders).catch(this.warner("GPU jobs"));
    if (this.jobs.size > 0 || !this.ticker) return;
    clearInterval(this.ticker);
    this.ticker = null;
    shrinkWhenCalm();
  }

  private shipBacklog(): void {
    const { output, roots, readSecret } = this.site;
    for (const key of readdirSync(output.backlogDirectory)) {
      const directory = new JobDirectory(roots, key);
      const placed = directory.readPlaced();
      if (!placed) rmSync(join(output.backlogDirectory, key));
      else {
        const secrets = () => refetchSecrets(placed.secrets, readSecret);
        new MemberOutput(placed.ref, directory.path, output, secrets).shipLater().catch(this.warner(key));
      }
    }
  }

  private warner(member: string) {
    return (error: unknown) =>
      this.site.log.warn({ member, error: messageOf(error) }, "a fault beside a job");
  }

  private orWarn(member: string, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.warner(member)(error);
    }
  }
}
