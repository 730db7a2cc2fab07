import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Signal } from "../../events/names.ts";
import type { HelperSetup } from "../../events/step-helper.ts";
import type { CallerMessage, ChannelToCaller } from "../../events/step-messages.ts";
import { TaskExit, type TaskPlan, type WindowSize } from "../../events/step-plan.ts";
import { STOPPED_STATUS } from "../../shared/container-names.ts";
import { messageOf } from "../../shared/input-error.ts";
import { signalNumber } from "../../shared/signals.ts";
import { StepContainers } from "./container.ts";
import { OutputFiles } from "./output-files.ts";
import { Shepherd, type TaskOrder, type TaskPipes } from "./shepherd.ts";
import type { Starter } from "./starter.ts";
import { stepEnvironment, withPort } from "./task-environment.ts";
import {
  type CallerStreams,
  carry,
  forwardPort,
  joinBothWays,
  openStreams,
  streamKinds,
} from "./task-streams.ts";

type Start = Extract<CallerMessage, { type: "start" }>;

/** The parts of a status as `wait` gives it. */
const [SIGNAL_BITS, CORE_BIT, EXIT_SHIFT] = [0x7f, 0x80, 8];
const KILLED = signalNumber("KILL");
/** podman gives this status, or a higher one, if it has failed or was killed. */
const PODMAN_FAILED = 125;

function oomKillsOf({ oomFile }: HelperSetup): number {
  try {
    return Number(/^oom_kill (\d+)/m.exec(oomFile ? readFileSync(oomFile, "utf8") : "")?.[1] ?? 0);
  } catch {
    return 0;
  }
}

/** The kills for memory that ended a task itself. Any other struck a process beneath a task of some step. */
let tasksKilledForMemory = 0;

/** One step's tasks on this host. */
export class LocalStep {
  /** Resolves once its processes have gone, and their output has been sent or written. */
  readonly done: Promise<void>;
  private readonly tasks: { plan: TaskPlan; streams: CallerStreams }[];
  private readonly running: Set<number>;
  private readonly copies: Promise<void>[] = [];
  private readonly cleanUps: (() => unknown)[] = [];
  private readonly killed = new AbortController();
  private readonly oomKillsBefore: number;
  private readonly tasksKilledBefore = tasksKilledForMemory;
  private readonly directory: string;
  private readonly umask: string;
  private readonly files: OutputFiles;
  private shepherd: Shepherd | null = null;
  /** Signals wait here until every task has started, so that none misses one. */
  private heldSignals: Signal[] | null = [];
  private containers: StepContainers | null = null;
  private fault: string | null = null;
  private highestExitCode = 0;

  constructor(
    private readonly setup: HelperSetup,
    private readonly starter: Starter,
    private readonly channel: ChannelToCaller,
    private readonly start: Start,
  ) {
    const { plan, windowBytes } = start;
    this.tasks = plan.tasks.map((task, index) => ({
      plan: task,
      streams: openStreams(channel, task, index, windowBytes),
    }));
    this.running = new Set(plan.tasks.keys());
    this.oomKillsBefore = oomKillsOf(setup);
    this.directory = resolve(setup.details.workingDirectory, plan.directory ?? ".");
    this.umask = plan.umask ?? setup.umask;
    this.files = new OutputFiles(this.directory, this.umask, channel.closed);
    this.done = this.run();
  }

  signal(signal: Signal): void {
    if (signal === "KILL") this.killed.abort();
    if (this.heldSignals) this.heldSignals.push(signal);
    else this.deliver(signal);
  }

  noteJobEnding(): void {
    this.shepherd?.noteJobEnding();
  }

  private deliver(signal: Signal): void {
    if (signal === "KILL" || !this.containers) this.shepherd?.signal(signal);
    else this.containers.signal(signal, this.running).catch(this.noteFault);
  }

  resize(task: number, size: WindowSize): void {
    this.shepherd?.resize(task, size);
  }

  private readonly noteFault = (error: unknown) => {
    this.fault ??= `${this.setup.details.variables.BERTH_HOST}: ${messageOf(error)}`;
  };

  private async run(): Promise<void> {
    let unstartedStatus = KILLED;
    await this.startTasks().catch((error) => {
      if (this.killed.signal.aborted) return;
      this.noteFault(error);
      unstartedStatus = 1 << EXIT_SHIFT;
      this.signal("KILL");
    });
    for (const signal of this.heldSignals ?? []) this.deliver(signal);
    this.heldSignals = null;
    this.shepherd?.noMoreTasks();
    const usage = (await this.shepherd?.done) ?? null;
    this.shepherd?.dismiss();
    // These never started, or died together with their shepherd.
    for (const task of this.running) this.noteExit(task, unstartedStatus);
    await Promise.all(this.copies);
    await this.files.close().catch(this.noteFault);
    for (const cleanUp of this.cleanUps) await cleanUp();
    for (const { streams } of this.tasks)
      for (const stream of [streams.stdin, streams.stdout, streams.stderr]) stream?.destroy();
    this.channel.send({ type: "done", usage, fault: this.fault });
  }

  private async startTasks(): Promise<void> {
    const { setup, channel, directory, umask, killed } = this;
    const { plan, windowBytes } = this.start;
    await this.files.openAll(plan.tasks, killed.signal);
    const contain = await this.prepareContainers();
    const forwarded = plan.portVariable ? await forwardPort(channel, plan.tasks.length, windowBytes) : null;
    this.cleanUps.push(() => forwarded?.close());
    const filled = (env: Record<string, string>) => withPort(env, plan.portVariable, forwarded?.port ?? null);
    const env = filled(stepEnvironment(setup, plan));
    const settings = { directory, umask, softLimits: plan.softLimits, env: contain ? {} : env };
    const shepherd = new Shepherd(await this.starter.forkShepherd(), settings, (...exit) =>
      this.noteExit(...exit),
    );
    this.shepherd = shepherd;
    for (const [index, { plan: task, streams }] of this.tasks.entries()) {
      killed.signal.throwIfAborted();
      const order: TaskOrder = {
        ...streamKinds(task),
        argv: task.argv,
        env: filled(task.env),
        cpus: (setup.bindsCpus && task.cpus) || [],
        size: task.terminal,
        socket: this.socketOf(task, streams),
      };
      this.connect(task, await shepherd.start(index, contain?.(order, index, env) ?? order), streams);
    }
  }

  private async prepareContainers() {
    const { plan, gpus } = this.start;
    if (!plan.container) return null;
    const containers = new StepContainers(this.setup);
    const contain = await containers.prepare(
      plan.container,
      plan.softLimits,
      this.umask,
      gpus,
      this.killed.signal,
    );
    this.containers = containers;
    // The agent tries again when the member ends, so the step does not wait for this.
    this.cleanUps.push(
      () => void (this.highestExitCode >= PODMAN_FAILED && containers.remove().catch(() => {})),
    );
    return contain;
  }

  private connect(task: TaskPlan, pipes: TaskPipes, streams: CallerStreams): void {
    if (streams.stdin && pipes.stdin) void carry(streams.stdin, pipes.stdin);
    this.cleanUps.push(() => pipes.stdin?.destroy());
    for (const name of ["stdout", "stderr"] as const) {
      const [pipe, stream, output] = [pipes[name], streams[name], task[name]];
      if (pipe && stream) this.copies.push(carry(pipe, stream));
      else if (pipe && typeof output === "object")
        this.copies.push(this.files.copy(pipe, output).catch(this.noteFault));
      else pipe?.resume();
    }
  }

  private socketOf({ socketVariable }: TaskPlan, { socket }: CallerStreams) {
    if (!socketVariable || !socket) return undefined;
    const token = this.starter.expect((arrival) => {
      if (arrival instanceof Error) socket.destroy();
      else joinBothWays(arrival.socket, socket);
    });
    this.cleanUps.push(() => this.starter.arrive(token, new Error("the task has ended")));
    return { variable: socketVariable, token };
  }

  /** A task may exit 0 though a program in its pipe was killed. Steps share a cgroup, so that fails all that ran then. */
  private ranOutOfMemory(exitCode: number): boolean {
    const kills = oomKillsOf(this.setup) - this.oomKillsBefore;
    if (kills === 0) return false;
    if (exitCode !== 128 + KILLED)
      return !this.setup.allowsOomKills && kills > tasksKilledForMemory - this.tasksKilledBefore;
    tasksKilledForMemory++;
    return true;
  }

  private noteExit(task: number, status: number): void {
    if (!this.running.delete(task)) return;
    const signal = status & SIGNAL_BITS || null;
    const isCutShort = status === 0 && this.containers?.wasStopped(task);
    const exitCode = isCutShort ? STOPPED_STATUS : signal ? 128 + signal : status >> EXIT_SHIFT;
    this.highestExitCode = Math.max(this.highestExitCode, exitCode);
    const exit = TaskExit.parse({
      exitCode,
      signal,
      coreDumped: (status & CORE_BIT) !== 0,
      outOfMemory: this.ranOutOfMemory(exitCode),
      fault: this.fault,
    });
    this.channel.send({ type: "exited", task, exit });
  }
}
