import { constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { RlimitName, SoftLimits } from "../../events/job-spec.ts";
import type { Signal } from "../../events/names.ts";
import type { TaskUsage } from "../../events/step-messages.ts";
import type { WindowSize } from "../../events/step-plan.ts";
import { signalNumber } from "../../shared/signals.ts";
import { sendSignal } from "../../shared/system/send-signal.ts";
import { KiB } from "../../shared/units.ts";
import { bytesOf } from "../slurm/raw-text.ts";
import type { Arrival } from "./starter.ts";

/** In the order of the kernel's numbers for them. */
const RESOURCES: RlimitName[] = [
  ...(["cpu", "fsize", "data", "stack", "core", "rss", "nproc", "nofile", "memlock", "as"] as const),
  ...(["locks", "sigpending", "msgqueue", "nice", "rtprio", "rttime"] as const),
];

export interface StepSettings {
  directory: string;
  umask: string;
  softLimits: SoftLimits;
  env: Record<string, string>;
}

export interface TaskOrder {
  argv: readonly string[];
  env: Record<string, string>;
  cpus: readonly number[];
  stdin: "pipe" | "none";
  /** A file to read in place of that. */
  input: string | undefined;
  /** A plain terminal is not the task's controlling one, and changes no byte. A raw one leaves typed keys to the task. */
  stdout: "pipe" | "none" | "terminal" | "raw-terminal" | "plain-terminal";
  stderr: "pipe" | "none" | "stdout";
  size: WindowSize | undefined;
  /** Without `descriptor`, the socket has whichever is free. */
  socket: { variable: string; token: string; descriptor?: number } | undefined;
}

export type TaskPipes = Record<"stdin" | "stdout" | "stderr", Socket | null>;

const assignments = (env: Record<string, string>) => Object.entries(env).map((pair) => pair.join("="));

/** The helper's handle on the process that runs one step's tasks on this host. starter-program.ts has its other side. */
export class Shepherd {
  /** Resolves once every process of the step has gone. There is no usage if the shepherd itself was killed. */
  readonly done: Promise<TaskUsage | null>;
  private onAnswer: (words: string[]) => void = () => {};

  /** `onExit` gets a task's status as `wait` gives it. */
  constructor(
    private readonly arrival: Arrival,
    { directory, umask, softLimits, env }: StepSettings,
    onExit: (task: number, status: number) => void,
  ) {
    const { socket } = arrival;
    this.done = new Promise((resolve) => {
      const lines = createInterface(socket).on("error", () => {});
      lines.on("line", (line) => {
        const words = line.split(" ");
        const [first, second] = [Number(words[1]), Number(words[2])];
        if (words[0] === "exited") onExit(first, second);
        else if (words[0] === "done") resolve({ cpuSeconds: first, peakMemoryBytes: second * KiB });
        else this.onAnswer(words);
      });
      socket.on("close", () => {
        this.onAnswer([]);
        resolve(null);
      });
    });
    const limits = RESOURCES.flatMap((name, number) => {
      const soft = softLimits[name];
      return soft === undefined ? [] : [number, soft === "unlimited" ? -1 : soft];
    });
    this.order("step", directory, umask, limits.join(" "), ...assignments(env));
  }

  /** Tasks start one at a time, because the shepherd keeps a task's pipes for the helper only until the next starts. */
  async start(index: number, task: TaskOrder): Promise<TaskPipes> {
    const { argv, socket, size } = task;
    const [answer, ...words] = await new Promise<string[]>((resolve) => {
      this.onAnswer = resolve;
      if (this.arrival.socket.destroyed) resolve([]);
      this.order(
        ...["task", index, task.stdin, task.input ?? "", task.stdout, task.stderr],
        ...[
          socket?.variable ?? "",
          socket?.token ?? "",
          socket?.descriptor ?? "",
          task.cpus.join(),
          size?.rows ?? 0,
          size?.columns ?? 0,
        ],
        [argv.length, ...argv, ...assignments(task.env)].join("\0"),
      );
    });
    if (answer !== "started") throw new Error(words.join(" ") || "the step was killed as it started");
    return {
      stdin: this.openPipe(words[0], true),
      stdout: this.openPipe(words[1], false),
      stderr: this.openPipe(words[2], false),
    };
  }

  noMoreTasks(): void {
    this.order("all-started");
  }

  /** The agent is about to send TERM to every process, and sends the KILL too. */
  noteJobEnding(): void {
    if (!this.arrival.socket.destroyed) sendSignal([this.arrival.pid], "TERM");
  }

  signal(signal: Signal): void {
    if (signal === "KILL") this.order("kill");
    else this.order("signal", signalNumber(signal));
  }

  resize(task: number, { rows, columns }: WindowSize): void {
    this.order("resize", task, rows, columns);
  }

  dismiss(): void {
    this.arrival.socket.destroy();
  }

  /** A task's streams are pipes and not sockets, or it could not open /dev/stderr. */
  private openPipe(descriptor: string | undefined, writable: boolean): Socket | null {
    if (!Number.isInteger(Number(descriptor))) return null;
    const flags = (writable ? constants.O_WRONLY : constants.O_RDONLY) | constants.O_NONBLOCK;
    const fd = openSync(`/proc/${this.arrival.pid}/fd/${descriptor}`, flags);
    return new Socket({ fd, writable, readable: !writable }).on("error", () => {});
  }

  private order(...words: (string | number)[]): void {
    const bytes = bytesOf(words.join("\0"));
    const { socket } = this.arrival;
    if (socket.writable) socket.write(Buffer.concat([Buffer.from(`${bytes.length}\n`), bytes]));
  }
}
