import { once } from "node:events";
import { constants } from "node:fs";
import { mkdir, open } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type { Readable } from "node:stream";
import { promisify } from "node:util";
import type { Output, TaskPlan } from "../../events/step-plan.ts";
import { codeOf } from "../../shared/input-error.ts";
import { isPipe, writePipe } from "../../shared/system/pipe-files.ts";
import { describeSystemError } from "../../shared/system/system-error.ts";
import { KiB } from "../../shared/units.ts";
import { bytesOf } from "../slurm/raw-text.ts";
import { streamKinds } from "./task-streams.ts";

export type OutputFile = Exclude<Output, string>;

const { O_WRONLY, O_CREAT, O_APPEND, O_TRUNC, O_NOCTTY } = constants;
const LONGEST_LINE_BYTES = 64 * KiB;

/** Gives whole lines where it can, so that tasks which share a file do not cut into one another's. */
async function* linesOf(source: AsyncIterable<Buffer>, label: string): AsyncGenerator<Buffer> {
  let held: Buffer = Buffer.alloc(0);
  let atLineStart = true;
  const labelled = (bytes: Buffer) => {
    if (label === "") return bytes;
    const text =
      (atLineStart ? label : "") + bytes.toString("latin1").replace(/\n(?=.)/gs, () => `\n${label}`);
    atLineStart = text.endsWith("\n");
    return Buffer.from(text, "latin1");
  };
  for await (const chunk of source) {
    held = Buffer.concat([held, chunk]);
    const bytes = held.lastIndexOf("\n") + 1 || (held.length > LONGEST_LINE_BYTES ? held.length : 0);
    if (bytes > 0) yield labelled(held.subarray(0, bytes));
    held = held.subarray(bytes);
  }
  if (held.length > 0) yield labelled(held);
  // Under Slurm a labelled line always ends.
  if (!atLineStart) yield Buffer.from("\n");
}

interface Target {
  appendFile(bytes: Buffer): Promise<void>;
  close(): Promise<void>;
}

/** A pipe's reader may never come, or never read. What ended tasks have written waits for as long as the caller does. */
async function pipeTarget(path: string, killed: AbortSignal, callerGone: Promise<unknown>): Promise<Target> {
  const pipe = await writePipe(bytesOf(path), () => !killed.aborted);
  pipe.on("error", () => {});
  void callerGone.then(() => pipe.destroy());
  const write = promisify<Buffer, void>((bytes, done) => pipe.write(bytes, done));
  return { appendFile: write, close: async () => void pipe.destroy() };
}

/** The files that one step's tasks write on this host. The helper writes them, so that it learns of any failure. */
export class OutputFiles {
  private readonly files = new Map<string, { handle: Target; writers: number }>();

  constructor(
    private readonly directory: string,
    private readonly umask: string,
    private readonly callerGone: Promise<unknown>,
  ) {}

  /** Call it before any task starts. A named pipe or a hung file system can make it wait until `killed` aborts. */
  async openAll(tasks: readonly TaskPlan[], killed: AbortSignal): Promise<void> {
    const outputs = tasks.flatMap((task) => [
      task.stdout,
      streamKinds(task).stderr === "pipe" ? task.stderr : "none",
    ]);
    const givenUp = once(killed, "abort");
    for (const output of outputs) {
      killed.throwIfAborted();
      if (typeof output === "object") await Promise.race([this.open(output, killed), givenUp]);
    }
  }

  private async open({ path, append }: OutputFile, killed: AbortSignal): Promise<void> {
    const whole = resolve(this.directory, path);
    const known = this.files.get(whole);
    if (known) return void known.writers++;
    const allowed = ~Number.parseInt(this.umask, 8);
    const flags = O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | (append ? 0 : O_TRUNC);
    const openFile = () => open(bytesOf(whole), flags, 0o666 & allowed);
    try {
      if (await isPipe(bytesOf(whole)))
        return void this.files.set(whole, {
          handle: await pipeTarget(whole, killed, this.callerGone),
          writers: 1,
        });
      const handle = await openFile().catch(async (error) => {
        if (codeOf(error) !== "ENOENT") throw error;
        await mkdir(bytesOf(dirname(whole)), { recursive: true, mode: 0o777 & allowed });
        return openFile();
      });
      this.files.set(whole, { handle, writers: 1 });
    } catch (error) {
      throw new Error(`Could not open output file ${whole}: ${describeSystemError(error)}`);
    }
  }

  /** If a write fails, the task gets a broken pipe. */
  async copy(source: Readable, { path, label = "" }: OutputFile): Promise<void> {
    const whole = resolve(this.directory, path);
    const file = this.files.get(whole);
    const chunks = label !== "" || file?.writers !== 1 ? linesOf(source, label) : source;
    try {
      for await (const chunk of chunks) await file?.handle.appendFile(chunk);
    } catch (error) {
      throw new Error(`cannot write ${whole}: ${describeSystemError(error)}`);
    }
  }

  /** NFS may report a failed write only now. */
  async close(): Promise<void> {
    const closing = [...this.files].map(([path, { handle }]) =>
      handle.close().catch((error) => {
        throw new Error(`cannot write ${path}: ${describeSystemError(error)}`);
      }),
    );
    await Promise.all(closing);
  }
}
