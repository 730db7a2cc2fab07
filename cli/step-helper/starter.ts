import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { HelperSetup } from "../../events/step-helper.ts";
import { SYSTEM_PATH } from "../../shared/system/find-program.ts";
import { STARTER_NAME } from "../../shared/system/process-names.ts";
import { STARTER } from "./starter-program.ts";

export interface Arrival {
  socket: Socket;
  pid: number;
}

/** The helper's handle on the starter. A shepherd or a task connects to the helper, and shows a token to say which it is. */
export class Starter {
  /** Resolves when the starter has gone, as it does when the member is killed. */
  readonly gone: Promise<unknown>;
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly expected = new Map<string, (arrival: Arrival | Error) => void>();
  private fault: Error | null = null;

  constructor({ confine, perl, details }: HelperSetup) {
    const [program = perl, ...args] = [
      ...confine,
      perl,
      "-e",
      "eval $ENV{PROGRAM}; die $@ if $@",
      STARTER_NAME,
    ];
    // On a host without cgroups, the agent knows a member's processes by BERTH_NODE_FILE.
    const env = { PATH: SYSTEM_PATH, PROGRAM: STARTER, BERTH_NODE_FILE: details.variables.BERTH_NODE_FILE };
    this.child = spawn(program, args, { env, detached: true });
    this.child.stdin.on("error", () => {});
    let complaint = "";
    createInterface(this.child.stderr).on("line", (line) => {
      complaint = line;
    });
    createInterface(this.child.stdout).on("line", (line) => {
      const [token = "", ...words] = line.split(" ");
      this.arrive(token, new Error(words.join(" ")));
    });
    this.gone = new Promise((resolve) => this.child.on("close", resolve).on("error", resolve)).then(() => {
      this.fault = new Error(complaint || "the job has ended on this host");
      for (const token of this.expected.keys()) this.arrive(token, this.fault);
    });
  }

  forkShepherd(): Promise<Arrival> {
    return new Promise((resolve, reject) => {
      if (this.fault) throw this.fault;
      const token = this.expect((arrival) => (arrival instanceof Error ? reject(arrival) : resolve(arrival)));
      this.child.stdin.write(`${token}\n`);
    });
  }

  /** Returns a new token. */
  expect(take: (arrival: Arrival | Error) => void): string {
    const token = randomUUID();
    this.expected.set(token, take);
    return token;
  }

  arrive(token: string, arrival: Arrival | Error): void {
    const take = this.expected.get(token);
    this.expected.delete(token);
    if (take) take(arrival);
    else if (!(arrival instanceof Error)) arrival.socket.destroy();
  }
}
