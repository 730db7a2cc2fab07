import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { Rlimits } from "../../events/job-spec.ts";
import { MemberRef } from "../../events/names.ts";
import { codeOf } from "../../shared/input-error.ts";
import { makeDirectory } from "../../shared/system/make-directory.ts";
import { CgroupLocation } from "../cgroups/types.ts";
import type { UnixUser } from "../drivers/driver.ts";
import { type LaunchRecord, readLaunchRecord } from "../launch/launch-record.ts";
import { ownUid } from "../launch/unix-users.ts";

/** What is stored in member.json, so that a later agent or `berth-agent attach` can take over the member. */
const StoredSetup = z.object({
  format: z.literal(1),
  ref: MemberRef,
  account: z.object({ name: z.string(), uid: z.int(), gid: z.int(), home: z.string(), shell: z.string() }),
  workingDirectory: z.string(),
  /** The directory that was made for the member's temporary files. A container has its own, and gets none. */
  temporaryDirectory: z.string().nullable().default(null),
  cgroup: CgroupLocation.nullable(),
  procsFiles: z.array(z.string()),
  rlimits: Rlimits,
  wholeOutput: z.boolean().default(false),
  outputReader: z.string().optional(),
  /** The files that the job named for its streams. */
  outputFiles: z.partialRecord(z.enum(["stdout", "stderr"]), z.string()).default({}),
  unenforced: z.array(z.string()),
});
export type MemberSetup = Omit<z.infer<typeof StoredSetup>, "account"> & { unixUser: UnixUser };

export interface JobRoots {
  jobs: string;
  /**
   * Where the files that a job opens by name go. It is the same as `jobs`, unless other users cannot reach
   * that.
   */
  reachable: string;
}

function isEnterable(path: string): boolean {
  return ((fs.statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o001) !== 0;
}

export function everyoneReaches(path: string): boolean {
  return isEnterable(path) && (path === "/" || everyoneReaches(dirname(path)));
}

export function makeEnterable(path: string): void {
  makeDirectory(path);
  fs.chmodSync(path, 0o711);
}

/** The file is usually absent, and `rmSync` is slow then, because it builds two errors. */
export function removeFile(path: string): void {
  if (fs.existsSync(path)) fs.unlinkSync(path);
}

export function jobRoots(stateDir: string): JobRoots {
  const jobs = join(stateDir, "jobs");
  if (ownUid !== 0 || everyoneReaches(fs.realpathSync(stateDir))) return { jobs, reachable: jobs };
  return {
    jobs,
    reachable: `/run/berth-${createHash("sha256").update(stateDir).digest("hex").slice(0, 12)}`,
  };
}

/** One member's files. The agent owns the directories, so a job cannot replace a file in them with a link. */
export class JobDirectory {
  readonly path: string;
  readonly reachable: string;
  readonly files: { record: string; stdout: string; stderr: string };
  private readonly setupFile: string;
  /** Knowing that there is none saves listing the directory. */
  private mayHaveSpawns = true;

  constructor(
    private readonly roots: JobRoots,
    key: string,
  ) {
    this.path = `${roots.jobs}/${key}`;
    this.reachable = `${roots.reachable}/${key}`;
    const file = (name: string) => `${this.path}/${name}`;
    this.files = { record: file("launch"), stdout: file("stdout"), stderr: file("stderr") };
    this.setupFile = file("member.json");
  }

  /** A `NAME=value` that only this member's processes have in their environment. */
  get processMark(): string {
    return `BERTH_NODE_FILE=${this.reachable}/nodes`;
  }

  /** The starts and ends of the attempt's steps. The file exists only if a step has been asked for. */
  get stepRecords(): string {
    return `${this.path}/steps`;
  }

  /** This file exists if the member's steps have had containers. */
  get stepContainersMark(): string {
    return `${this.path}/steps.containers`;
  }

  create(unixUser: UnixUser): void {
    // A start that a crash cut short may have left a record behind.
    removeFile(this.files.record);
    this.mayHaveSpawns = false;
    if (!isEnterable(this.roots.reachable)) makeEnterable(this.roots.reachable);
    for (const path of new Set([this.path, this.reachable])) makeEnterable(path);
    // The user owns these files, so as to be able to read a log that is too long for the bucket.
    for (const path of [this.files.stdout, this.files.stderr]) this.write(path, "", 0o600, unixUser);
  }

  createFile(name: string, content: string | Buffer, mode: number, unixUser: UnixUser): string {
    const path = `${this.reachable}/${name}`;
    this.write(path, content, mode, unixUser);
    return path;
  }

  createDirectory(name: string, { uid, gid }: UnixUser): string {
    const path = `${this.reachable}/${name}`;
    fs.mkdirSync(path, { recursive: true, mode: 0o700 });
    if (uid !== ownUid) fs.chownSync(path, uid, gid);
    return path;
  }

  writeSetup({ unixUser, ...rest }: MemberSetup): void {
    fs.writeFileSync(this.setupFile, JSON.stringify({ ...rest, account: unixUser }), { mode: 0o600 });
  }

  readSetup(): MemberSetup | null {
    try {
      const { account, ...rest } = StoredSetup.parse(JSON.parse(fs.readFileSync(this.setupFile, "utf8")));
      return { ...rest, unixUser: account };
    } catch (error) {
      // A crash may have left the file missing or cut short. Any other error does not show that the member
      // never started.
      if (codeOf(error) === undefined || codeOf(error) === "ENOENT") return null;
      throw error;
    }
  }

  /** Starts the directory's retention period. */
  retire(): void {
    if (!fs.existsSync(this.path)) return;
    const now = new Date();
    fs.utimesSync(this.path, now, now);
  }

  /**
   * Removes the files that the job opened by name. Returns false if there are directories among them, which
   * need `sweep`.
   */
  async removePlainFiles(): Promise<boolean> {
    try {
      for (const name of fs.readdirSync(this.reachable)) fs.unlinkSync(`${this.reachable}/${name}`);
      await fs.promises.rmdir(this.reachable);
      return true;
    } catch {
      return false;
    }
  }

  note(line: string): void {
    fs.appendFileSync(this.files.record, `${line}\n`, { mode: 0o600 });
  }

  spawnRecord(id: string): string {
    this.mayHaveSpawns = true;
    return join(this.path, `launch-${id}`);
  }

  spawnRecords(): string[] {
    if (!this.mayHaveSpawns) return [];
    return fs
      .readdirSync(this.path)
      .flatMap((name) => (name.startsWith("launch-") ? join(this.path, name) : []));
  }

  readRecord(path = this.files.record): LaunchRecord {
    return readLaunchRecord(path);
  }

  private write(path: string, content: string | Buffer, mode: number, { uid, gid }: UnixUser): void {
    // The file is made anew each time, because the user may have changed the mode of the old one.
    removeFile(path);
    const file = fs.openSync(path, "wx", mode);
    try {
      if (content !== "") fs.writeFileSync(file, content);
      if (uid !== ownUid) fs.fchownSync(file, uid, gid);
    } finally {
      fs.closeSync(file);
    }
  }
}
