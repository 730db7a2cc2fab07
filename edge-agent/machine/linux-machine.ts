import { existsSync, readdirSync, rmSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type {
  AwaitOutputCommand,
  OperateCommand,
  RunCommand,
  Spawn,
  StepCommand,
} from "../../events/commands.ts";
import type { Signal, SignalTarget } from "../../events/names.ts";
import { memberKey, VERSION } from "../../events/names.ts";
import type { OperationResult } from "../../events/operations.ts";
import type { MemberResult } from "../../events/reports.ts";
import { STDIN_KEEPER } from "../../events/tether.ts";
import { Usage } from "../../events/usage.ts";
import type { Allocation } from "../../shared/allocation.ts";
import { messageOf } from "../../shared/input-error.ts";
import { isSame } from "../../shared/plain-data.ts";
import { holdOpen } from "../../shared/system/container-init.ts";
import { newId } from "../../shared/system/new-id.ts";
import { readStat } from "../../shared/system/proc.ts";
import { SECOND_MS } from "../../shared/units.ts";
import type { Deadline, Machine, MachineEvents } from "../core/ports.ts";
import { StartFailure } from "../drivers/driver.ts";
import { opened } from "../launch/secrets.ts";
import { ownUid } from "../launch/unix-users.ts";
import { shrinkWhenIdle } from "../lean-heap.ts";
import { sweep } from "../operations/sweep.ts";
import { MemberOutput } from "../output/member-output.ts";
import type { MachineContext } from "./context.ts";
import { describeSurvivors, finishMember, killMember } from "./finishing.ts";
import { admitGpus, changeGpus } from "./gpu-change.ts";
import { JobDirectory } from "./job-directory.ts";
import { Lingering } from "./lingering.ts";
import { type LinuxMember, limitsOf } from "./linux-member.ts";
import type { MemberProcesses } from "./member-processes.ts";
import { adoptMember, setUpMember, unconfinedProcessesOf } from "./setting-up.ts";
import { signalMember } from "./signalling.ts";
import { spawnIn, startMember, writeEnvironmentFile } from "./starting.ts";
import { removeTemporaryDirectory } from "./temporary-directory.ts";

const TICK_MS = 100;
/**
 * This rate is shared by all quiet jobs, so that the cost of watching them does not grow with their number.
 */
const QUIET_POLLS_A_SECOND = 200;

/** The real kernel behind the core's `Machine` port. */
export class LinuxMachine implements Machine {
  readonly bootId: string;
  private readonly members = new Map<string, LinuxMember>();
  private readonly lingering: Lingering | null;
  private ticker: NodeJS.Timeout | null = null;

  constructor(private readonly context: MachineContext) {
    this.bootId = context.bootId;
    const users = () => [...this.members.values()].map(({ setup }) => setup.unixUser);
    const mayLinger = ownUid === 0 && context.config.jobs.linger;
    this.lingering = mayLinger ? new Lingering(users, this.warner("lingering users")) : null;
    this.lingering?.releaseSoon();
    this.shipBacklog();
  }

  listen(events: MachineEvents): void {
    this.context.events = events;
  }

  async describe() {
    const { inspector, hostKey } = this.context;
    return { ...(await inspector.inspect((pid) => this.keyOf(pid) !== null)), publicKey: hostKey.publicKey };
  }

  checkCgroups(): string | null {
    const { cgroups, sharedCpus } = this.context;
    const fault = cgroups.check();
    // The tree may be a new one.
    this.orWarn("zero-CPU jobs", () => cgroups.tree?.shareCpus(sharedCpus));
    return fault;
  }

  /** The member that a process belongs to. */
  private keyOf(pid: number): string | null {
    const tracked = [...this.members].map(([name, { processes }]) => [name, processes] as const);
    const cgroups = this.context.cgroups.tree?.list().map((cgroup) => [cgroup.name, cgroup] as const);
    return (cgroups ?? tracked).find(([, processes]) => processes.pids().includes(pid))?.[0] ?? null;
  }

  find(key: string): LinuxMember | undefined {
    return this.members.get(key);
  }

  list(): string[] {
    return this.context.cgroups.tree?.list().map(({ name }) => name) ?? [];
  }

  async start(command: RunCommand, stopped: AbortSignal) {
    try {
      const member = this.keep(await setUpMember(this.context, opened(command, this.context.hostKey)));
      member.startedAt = await startMember(member, stopped);
      return { startedAt: member.startedAt, unenforced: member.setup.unenforced };
    } catch (error) {
      const isSystemError = error instanceof Error && "syscall" in error;
      const failure = error instanceof StartFailure ? error.failure : isSystemError ? "host" : "unknown";
      const exitCode = error instanceof StartFailure ? error.exitCode : undefined;
      return { failure, reason: messageOf(error), exitCode } as const;
    }
  }

  async adopt(command: RunCommand, allocation: Allocation) {
    const member = await adoptMember(this.context, opened(command, this.context.hostKey), allocation);
    if (member) this.keep(member);
    if (!member?.startedAt) return null;
    // A follower may be waiting for an answer that the last agent owed.
    this.awaitOutput({ ref: command.ref, requestId: newId(), read: { stdout: 0, stderr: 0 } });
    member.freezer.endPause();
    if (existsSync(member.directory.stepRecords)) (await import("../steps/commands.ts")).stepsOf(member);
    const expiredAt = this.context.watchdog.adopt(member.key);
    // The last agent or its watchdog may have stopped these for a grace period.
    for (const init of member.containerInits())
      if (readStat(init)?.state === "T") holdOpen(init).catch(this.warner(member.key));
    return { startedAt: member.startedAt, unenforced: member.setup.unenforced, expiredAt };
  }

  wasLaunched(key: string): boolean {
    return existsSync(new JobDirectory(this.context.roots, key).files.record);
  }

  setDeadline(key: string, deadline: Deadline | null): void {
    this.orWarn(key, () => this.members.get(key)?.setDeadline(deadline));
  }

  exitOf(key: string) {
    return this.members.get(key)?.exitOf() ?? null;
  }

  hasProcesses(key: string): boolean {
    const steps = this.members.get(key)?.steps;
    return (
      this.processesOf(key)
        ?.pids()
        .some((pid) => !steps?.isStarter(pid)) ?? false
    );
  }

  leftBehind(key: string): string[] {
    const member = this.members.get(key);
    // What outlives podman or mpirun is a helper of theirs, and none of the job's work.
    if (!member || member.driver) return [];
    const pids = member.processes.pids().filter((pid) => !member.steps?.isMachinery(pid));
    return pids.flatMap((pid) => readStat(pid)?.name ?? []).filter((name) => name !== STDIN_KEEPER);
  }

  usage(key: string): Usage {
    return this.members.get(key)?.usage() ?? Usage.parse({});
  }

  async reshape(key: string, allocation: Allocation) {
    const member = this.member(key);
    const refusal = await changeGpus(member, allocation).catch(
      (error) => `cannot change its GPUs: ${messageOf(error)}`,
    );
    const outcome = refusal
      ? ({ applied: false, refusal } as const)
      : await member.processes.update(limitsOf(this.context, member.command, allocation));
    if (!outcome.applied) {
      await admitGpus(member, member.allocation);
      return { refusal: outcome.refusal };
    }
    member.allocation = allocation;
    await member.pin();
    await member.steps?.noteResize().catch(this.warner(key));
    this.orWarn(key, () => writeEnvironmentFile(member, { ...member.command, allocation }));
    return { unenforced: outcome.unenforced };
  }

  async notePeers(key: string, peers: RunCommand["peers"]): Promise<void> {
    const member = this.members.get(key);
    if (!member || isSame(member.command.peers, peers)) return;
    member.command = { ...member.command, peers };
    await member.steps?.noteResize().catch(this.warner(key));
  }

  share(cpus: readonly number[]): void {
    this.context.sharedCpus = cpus;
    this.orWarn("zero-CPU jobs", () => this.context.cgroups.tree?.shareCpus(cpus));
    for (const member of this.members.values()) {
      if (member.allocation.cpus.length === 0 && member.affinity) member.pin().catch(this.warner(member.key));
    }
  }

  async freeze(key: string, frozen: boolean): Promise<void> {
    const { freezer, gpuMeter } = this.member(key);
    gpuMeter.forgetIdleness();
    await (frozen ? freezer.suspend() : freezer.resume());
  }

  signal(key: string, signal: Signal, target: SignalTarget = "all"): Promise<void> {
    return signalMember(this.member(key), signal, target);
  }

  async terminate(key: string, maybeSent: boolean): Promise<void> {
    const member = this.member(key);
    member.freezer.endPause();
    await member.steps?.noteEnding();
    const inits = member.containerInits();
    for (const init of inits) holdOpen(init).catch(this.warner(key));
    await member.signal("TERM", maybeSent);
    // A process that was sent STOP acts on TERM only once it is continued.
    for (const pid of member.processes.pids()) {
      if (readStat(pid)?.state === "T" && !inits.includes(pid))
        this.orWarn(key, () => process.kill(pid, "SIGCONT"));
    }
  }

  spawn(key: string, spawn: Spawn): Promise<void> {
    return spawnIn(this.member(key), spawn);
  }

  async takeStepCommand(command: StepCommand): Promise<void> {
    await (await import("../steps/commands.ts")).takeStepCommand(this.context, command, this.members);
  }

  awaitOutput({ ref, requestId, read }: Omit<AwaitOutputCommand, "version" | "type">): void {
    const key = memberKey(ref);
    const report = {
      version: VERSION,
      host: this.context.output.host,
      type: "output",
      ref,
      requestId,
    } as const;
    const tell = () => this.context.events?.report(`${key}/output`, report);
    const member = this.members.get(key);
    // If the member is still to be set up, the answer makes its follower look and ask again.
    if (member) member.output.whenShippedBeyond(read, tell);
    else tell();
  }

  async kill(key: string): Promise<string | null> {
    const member = this.members.get(key);
    if (member) {
      member.isKilled = true;
      await member.steps?.untilStarted();
      const survivors = await killMember(member);
      if (survivors === null) await member.findUncountedOomKill().catch(this.warner(key));
      return survivors;
    }
    return describeSurvivors((await this.processesOf(key)?.kill(this.context.config.jobs.killTimeout)) ?? []);
  }

  lostOutput(key: string): string | null {
    return this.members.get(key)?.lostOutput() ?? null;
  }

  async finish(key: string, result: MemberResult, note: string | null) {
    const member = this.members.get(key);
    if (member) return finishMember(member, result, note);
    return result.cause === "lost" ? null : { stdoutBytes: 0, stderrBytes: 0, truncated: false };
  }

  async remove(key: string): Promise<void> {
    const processes = this.processesOf(key);
    const setup = this.members.get(key)?.setup;
    this.members.delete(key);
    this.lingering?.releaseSoon();
    this.context.watchdog.clear(key);
    await processes?.remove();
    const { roots } = this.context;
    const directory = new JobDirectory(roots, key);
    const lost = setup ? null : directory.readSetup();
    if (lost) {
      new MemberOutput(lost, directory.files, this.context.output).shipLater().catch(this.warner(key));
      const { removeLostContainers } = await import("./lost-member.ts");
      await removeLostContainers(this.context, key, directory, lost).catch(this.warner(key));
    }
    await removeTemporaryDirectory(this.context, (setup ?? lost)?.temporaryDirectory);
    directory.retire();
    if (roots.reachable !== roots.jobs && !(await directory.removePlainFiles()))
      await sweep(roots.reachable, key);
  }

  async sweep(inUse: (key: string) => boolean): Promise<void> {
    const { roots, config, log, watchdog } = this.context;
    watchdog.sweep(inUse);
    for (const key of await readdir(roots.jobs)) {
      if (inUse(key)) continue;
      // `retire` set this time when the member ended.
      const { mtimeMs } = await stat(join(roots.jobs, key));
      if (Date.now() - mtimeMs < config.jobs.retention) continue;
      // A member that was in a lost journal was never removed.
      await removeTemporaryDirectory(
        this.context,
        new JobDirectory(roots, key).readSetup()?.temporaryDirectory,
      );
      const result = await sweep(roots.jobs, key);
      if (!result.ok) log.warn({ member: key, result }, "cannot remove a job's directory");
    }
  }

  async operate(command: OperateCommand): Promise<OperationResult> {
    const { runOperation } = await import("../operations/run-operation.ts");
    return runOperation(command, {
      config: this.context.config,
      jobs: () => [...this.members.values()].map((member) => member.forDriver),
      jobOf: (pid) => (this.keyOf(pid) ?? this.keyOfLauncher(pid))?.split(".")[1] ?? null,
    });
  }

  private keyOfLauncher(pid: number): string | null {
    const isItsLauncher = (member: LinuxMember) =>
      member.directory.readRecord().launcher?.pid === pid && member.launcherRuns();
    return [...this.members.values()].find(isItsLauncher)?.key ?? null;
  }

  private member(key: string): LinuxMember {
    const member = this.members.get(key);
    if (!member) throw new Error(`${key} has no directory on this host`);
    return member;
  }

  private processesOf(key: string): MemberProcesses | undefined {
    const { context } = this;
    const known =
      this.members.get(key)?.processes ?? context.cgroups.tree?.list().find(({ name }) => name === key);
    if (known) return known;
    // A member that the journal has lost may be running with no cgroup.
    const directory = new JobDirectory(context.roots, key);
    const setup = directory.readSetup();
    return setup ? unconfinedProcessesOf(context, directory, setup.unixUser, true) : undefined;
  }

  /** One timer serves all jobs, and an idle agent has none. */
  private keep(member: LinuxMember): LinuxMember {
    this.members.set(member.key, member);
    this.orWarn(member.key, () => this.lingering?.keep(member.setup.unixUser));
    this.ticker ??= setInterval(() => this.tick(), TICK_MS);
    return member;
  }

  private tick(): void {
    const now = Date.now();
    const maxPollMs = Math.max(SECOND_MS, (SECOND_MS * this.members.size) / QUIET_POLLS_A_SECOND);
    const withGpus: LinuxMember[] = [];
    for (const member of this.members.values()) {
      this.orWarn(member.key, () => member.poll(now, maxPollMs));
      if (member.allocation.gpus.length + member.allocation.mig.length > 0) withGpus.push(member);
    }
    if (withGpus.length > 0) this.context.inspector.sampleGpus(withGpus).catch(this.warner("GPU jobs"));
    if (this.members.size > 0 || !this.ticker) return;
    clearInterval(this.ticker);
    this.ticker = null;
    shrinkWhenIdle();
  }

  private shipBacklog(): void {
    const { output, roots } = this.context;
    for (const key of readdirSync(output.backlogDirectory)) {
      const directory = new JobDirectory(roots, key);
      const setup = directory.readSetup();
      if (!setup) rmSync(join(output.backlogDirectory, key));
      else new MemberOutput(setup, directory.files, output).shipLater().catch(this.warner(key));
    }
  }

  private warner(key: string) {
    return (error: unknown) =>
      this.context.log.warn({ member: key, error: messageOf(error) }, "a fault beside a job");
  }

  private orWarn(key: string, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.warner(key)(error);
    }
  }
}
