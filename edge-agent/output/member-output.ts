import { rmSync, statfsSync } from "node:fs";
import { truncate } from "node:fs/promises";
import { join } from "node:path";
import { logPrefix, type Stream } from "../../events/connection.ts";
import { type MemberRef, memberKey } from "../../events/names.ts";
import type { ShippedOutput } from "../../events/usage.ts";
import { messageOf } from "../../shared/input-error.ts";
import type { Log } from "../../shared/log.ts";
import { replaceFileSync } from "../../shared/system/replace-file.ts";
import { MINUTE_MS, MiB, SECOND_MS } from "../../shared/units.ts";
import type { UnixUser } from "../drivers/driver.ts";
import type { ScriptPlan } from "../launch/script.ts";
import { runAsUser } from "../launch/unix-users.ts";
import { patternsOf } from "./masking.ts";
import { Mirror } from "./mirror.ts";
import { appendToOwned } from "./owned-file.ts";
import { type PutChunk, StreamShipper, sizeOf } from "./stream-shipper.ts";

export interface OutputSettings {
  host: string;
  /** The most of a stream that is shipped, and the most that the job directory keeps. */
  capBytes: number;
  keepBytes: number;
  /** It has a file for each ended member whose output has not all been shipped. */
  backlogDirectory: string;
  put: PutChunk;
  log: Log;
}

const FLUSH_MS = 10 * SECOND_MS;
/** If less disk space than this is free, the job directory keeps only the output that is shipped. */
const LOW_DISK_BYTES = 512 * MiB;

async function within<T>(ms: number, work: Promise<T>): Promise<T | null> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<null>((resolve) => {
    timer = setTimeout(resolve, ms, null);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}

/** Ships a member's stdout and stderr from their files to the log bucket. */
export class MemberOutput {
  private readonly streams: Record<Stream, StreamShipper>;
  private mirrors: Mirror[] = [];
  private namedStderr: { path: string; unixUser: UnixUser } | null = null;
  private shipping: Promise<boolean> | null = null;
  private readonly openedAt = Date.now();
  private shipAt = 0;
  private warned = false;
  private ended = false;
  private readonly trimming = new Set<string>();

  constructor(
    private readonly ref: MemberRef,
    directory: string,
    private readonly settings: OutputSettings,
    /** The values to mask. The sealed copy goes in the backlog's file, for an agent that ships the rest later. */
    private readonly masks: { values: readonly string[]; sealed: string },
  ) {
    const { host, capBytes, put } = settings;
    const shipper = (stream: Stream) =>
      new StreamShipper(`${directory}/${stream}`, logPrefix(host, ref, stream), capBytes, put);
    this.streams = { stdout: shipper("stdout"), stderr: shipper("stderr") };
  }

  /** Starts copying the files that the job named for its output, so that they are shipped too. */
  mirror({ stdout, stderr }: Pick<ScriptPlan, "stdout" | "stderr">, unixUser: UnixUser): void {
    // One byte past the cap shows that there was more.
    const mirror = (path: string, stream: Stream) =>
      new Mirror(path, this.streams[stream].path, unixUser, this.settings.capBytes + 1);
    this.mirrors = [
      ...(stdout ? [mirror(stdout.path, "stdout")] : []),
      ...(stderr && stderr !== "stdout" ? [mirror(stderr.path, "stderr")] : []),
    ];
    const named = stderr === "stdout" ? stdout : stderr;
    this.namedStderr = named && { path: named.path, unixUser };
  }

  /** Ships new output if that is due. Returns whether the files should be checked again soon. */
  poll(now: number): boolean {
    for (const mirror of this.mirrors) mirror.follow();
    let behind = false;
    let large = false;
    for (const stream of Object.values(this.streams)) {
      const size = sizeOf(stream.path);
      behind ||= stream.isBehind(size);
      if (size <= this.settings.capBytes + 1) continue;
      large = true;
      this.trim(stream.path, size);
    }
    if (behind && now >= this.shipAt && !this.shipping) {
      // Each chunk is a billed request, so an older job's output is gathered for longer.
      this.shipAt = now + Math.min((now - this.openedAt) / 50, 5 * SECOND_MS);
      void this.ship();
    }
    return behind || large;
  }

  async addToStderr(line: string): Promise<void> {
    const named = this.namedStderr;
    if (!named) return appendToOwned(this.streams.stderr.path, `${line}\n`);
    const argv = ["/bin/sh", "-c", 'printf "%s\\n" "$1" >>"$0"', named.path, line];
    await runAsUser(named.unixUser, argv, { timeoutMs: FLUSH_MS });
  }

  /**
   * Ships the rest. If the bucket cannot be reached in time it returns null, and shipping goes on, even after
   * a restart.
   */
  async flush(): Promise<ShippedOutput | null> {
    await within(FLUSH_MS, Promise.all(this.mirrors.map((mirror) => mirror.finish(FLUSH_MS))));
    this.mirrors = [];
    this.ended = true;
    const { stdout, stderr } = this.streams;
    for (const { path } of [stdout, stderr]) this.trim(path, sizeOf(path));
    const twice = async () => {
      await this.shipping;
      return (await this.ship()) || this.ship();
    };
    if (await within(FLUSH_MS, twice())) {
      const truncated = stdout.truncated || stderr.truncated;
      return { stdoutBytes: stdout.shippedBytes, stderrBytes: stderr.shippedBytes, truncated };
    }
    void this.shipLater();
    return null;
  }

  async shipLater(): Promise<void> {
    this.ended = true;
    const marker = join(this.settings.backlogDirectory, memberKey(this.ref));
    try {
      replaceFileSync(marker, this.masks.sealed);
    } catch {
      // Without the marker file, shipping goes on only until this agent exits.
    }
    const markEnds = () => Promise.all(Object.values(this.streams).map((stream) => stream.markEnd()));
    // The first call may join one that began before the member ended.
    const done = async () => (await this.ship()) && (await this.ship()) && markEnds().catch(() => false);
    for (let waitMs = SECOND_MS; !(await done()); waitMs = Math.min(2 * waitMs, MINUTE_MS / 2)) {
      await new Promise((resolve) => setTimeout(resolve, waitMs));
    }
    rmSync(marker, { force: true });
  }

  private ship(): Promise<boolean> {
    const secrets = async () => patternsOf(this.masks.values);
    this.shipping ??= Promise.allSettled(
      Object.values(this.streams).map((stream) => stream.catchUp(secrets, this.ended)),
    ).then((outcomes) => {
      this.shipping = null;
      const failed = outcomes.find((outcome) => outcome.status === "rejected");
      if (!failed) return true;
      this.shipAt = Date.now() + 2 * SECOND_MS;
      if (!this.warned) {
        const fields = { member: memberKey(this.ref), error: messageOf(failed.reason) };
        this.settings.log.warn(fields, "cannot ship output; trying again");
      }
      this.warned = true;
      return false;
    });
    return this.shipping;
  }

  /**
   * Truncates a stream that has grown too large, so that it cannot fill the disk. The job appends, so it does
   * not notice.
   */
  private trim(path: string, size: number): void {
    const { capBytes, keepBytes } = this.settings;
    if (this.trimming.has(path) || size <= capBytes + 1) return;
    const { bavail, bsize } = statfsSync(path);
    const max = Math.max(capBytes + 1, bavail * bsize < LOW_DISK_BYTES ? 0 : keepBytes);
    if (size <= max) return;
    this.trimming.add(path);
    void truncate(path, max)
      .catch(() => {})
      .then(() => this.trimming.delete(path));
  }
}
