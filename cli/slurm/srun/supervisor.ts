import type { Step } from "../../../client/steps/types.ts";
import type { Signal } from "../../../events/names.ts";
import type { TaskExit } from "../../../events/step-plan.ts";
import { STEP_GRACE_MS } from "../../../shared/signals.ts";
import { DAY_MS, SECOND_MS } from "../../../shared/units.ts";
import type { CaughtSignal } from "../context.ts";
import { type EndedTask, exitStatusOf, failureLines, isBad, tasksNamed } from "./exits.ts";
import type { StepOptions } from "./options.ts";

/** Failures this close together share a line. */
const GATHER_MS = 100;
const ABORTED = "Job step aborted: Waiting up to 32 seconds for job step to finish.";

/** Decides when a running step must end: on a signal to srun, a task's failure or a time limit. */
export class Supervisor {
  /** How the step is recorded, if srun cut it short. */
  state: "CANCELLED" | "TIMEOUT" | undefined;
  private abandon = () => {};
  /** Resolves if srun is told again to end a step that it is already killing. */
  readonly abandoned = new Promise<void>((resolve) => {
    this.abandon = resolve;
  });
  private readonly exits = new Map<number, TaskExit>();
  private readonly unreported: EndedTask[] = [];
  private readonly timers = new Set<NodeJS.Timeout>();
  private phase: "running" | "ending" | "killed" | "job-ending" | "over" = "running";
  private interruptedAt = -Infinity;
  private status: number | undefined;

  constructor(
    private readonly steps: readonly Step[],
    /** Such as `12.0`. */
    private readonly id: string,
    private readonly tasks: number,
    private readonly options: StepOptions,
    private readonly say: (message: string) => void,
  ) {
    if (options.timeLimitMs > 0) this.after(options.timeLimitMs, () => this.timeOut());
    void Promise.race(steps.map(({ stopped }) => stopped)).then((cause) => {
      if (this.phase === "over") return;
      this.say(ABORTED);
      // The job's own stop gives the tasks their grace, which a signal to srun must not cut short.
      if (cause === "job-ending") this.phase = "job-ending";
      else if (steps.length > 1) this.terminate();
    });
  }

  /** Node's timers reach only 24 days. */
  private after(ms: number, act: () => void): void {
    this.timers.add(
      ms > DAY_MS ? setTimeout(() => this.after(ms - DAY_MS, act), DAY_MS) : setTimeout(act, ms),
    );
  }

  private send(signal: Signal): void {
    for (const step of this.steps) step.signal(signal);
  }

  private terminate(signal: Signal = "TERM", waitMs = STEP_GRACE_MS): void {
    if (this.phase !== "running") return;
    this.phase = "ending";
    this.send("CONT");
    this.send(signal);
    this.after(waitMs, () => this.send("KILL"));
  }

  private kill(): void {
    if (this.phase === "job-ending") return;
    this.phase = "killed";
    this.state ??= "CANCELLED";
    this.say(ABORTED);
    this.send("KILL");
  }

  private timeOut(): void {
    this.state ??= "TIMEOUT";
    this.say(`error: *** STEP ${this.id} CANCELLED DUE TO TIME LIMIT ***`);
    this.terminate();
  }

  private report(): void {
    for (const line of failureLines(this.unreported.splice(0))) this.say(`error: ${line}`);
  }

  private showTasks(): void {
    const ranks = Array.from({ length: this.tasks }, (_, rank) => rank);
    const stateOf = (exit?: TaskExit) => (exit ? `exited${isBad(exit) ? " abnormally" : ""}` : "running");
    for (const state of ["running", "exited abnormally", "exited"]) {
      const those = ranks.filter((rank) => stateOf(this.exits.get(rank)) === state);
      if (those.length > 0) this.say(`StepId=${this.id} ${tasksNamed(those)}: ${state}`);
    }
  }

  private interrupt(): void {
    const { given } = this.options;
    const isSecond = Date.now() - this.interruptedAt < SECOND_MS;
    this.interruptedAt = Date.now();
    if (isSecond && this.phase !== "running") this.abandon();
    else if (isSecond || given.has("quit-on-interrupt")) {
      this.state ??= "CANCELLED";
      this.say(`sending Ctrl-C to StepId=${this.id}`);
      this.say("forcing job termination");
      this.terminate("INT", 2 * SECOND_MS);
    } else if (given.has("disable-status")) {
      this.say(`sending Ctrl-C to StepId=${this.id}`);
      this.send("INT");
    } else {
      this.say("interrupt (one more within 1 sec to abort)");
      this.showTasks();
    }
  }

  signalled(signal: CaughtSignal): void {
    const isEnding = signal === "TERM" || signal === "HUP" || signal === "QUIT";
    if (this.phase === "over") return;
    if (signal === "INT") this.interrupt();
    else if (signal === "USR1" || signal === "USR2") this.send(signal);
    else if (isEnding && this.phase === "killed") this.abandon();
    else if (isEnding) {
      this.say("forcing job termination");
      this.kill();
    }
  }

  exited(task: EndedTask): void {
    const { killsOnBadExit, waitSeconds, survivesLostHost } = this.options;
    this.exits.set(task.rank, task.exit);
    if (this.phase === "over") return;
    if (isBad(task.exit) && this.unreported.push(task) === 1) this.after(GATHER_MS, () => this.report());
    if (this.exits.size === this.tasks || this.phase !== "running") return;
    const isLost = task.exit.exitCode === null;
    if (isLost ? !survivesLostHost : killsOnBadExit && isBad(task.exit)) {
      this.report();
      this.say(`Terminating StepId=${this.id}`);
      this.terminate();
    } else if (waitSeconds > 0 && this.exits.size === 1) {
      this.after(waitSeconds * SECOND_MS, () => {
        if (this.exits.size === this.tasks) return;
        this.say(`First task exited ${waitSeconds}s ago`);
        this.showTasks();
        this.kill();
      });
    }
  }

  /** Ends a step whose MPI ranks cannot go on. `status` is the one that a rank gave to MPI_Abort. */
  abort(cause: string, status?: number): void {
    if (this.phase !== "running") return;
    this.status = status;
    this.say(`error: ${cause}`);
    this.terminate("TERM", SECOND_MS);
  }

  /** Gives srun's exit status. */
  finish(): number {
    this.phase = "over";
    for (const timer of this.timers) clearTimeout(timer);
    this.report();
    const isCutShort = this.exits.size < this.tasks || this.state === "TIMEOUT";
    return this.status || exitStatusOf([...this.exits.values()]) || (isCutShort ? 1 : 0);
  }
}
