import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { Rlimits, SecretRef } from "../../events/job-spec.ts";
import { MemberRef } from "../../events/names.ts";
import { codeOf } from "../../shared/input-error.ts";
import { makeDirectory } from "../../shared/system/make-directory.ts";
import { KiB } from "../../shared/units.ts";
import { CgroupLocation } from "../cgroups/types.ts";
import type { Account } from "../drivers/driver.ts";
import { ownUid } from "../launch/accounts.ts";
import { type LaunchRecord, parseLaunchRecord } from "../launch/launch-record.ts";

/** What a later agent, or `berth-agent attach`, needs to take up a member. */
export const Placed = z.object({
  format: z.literal(1),
  ref: MemberRef,
  account: z.object({ name: z.string(), uid: z.int(), gid: z.int(), home: z.string(), shell: z.string() }),
  workingDirectory: z.string(),
  cgroup: CgroupLocation.nullable(),
  procsFiles: z.array(z.string()),
  rlimits: Rlimits,
  secrets: z.array(SecretRef).default([]),
  unenforced: z.array(z.string()),
});
export type Placed = z.infer<typeof Placed>;

export interface JobRoots {
  jobs: string;
  /** For the files that a job opens by name. It is `jobs`, unless other users cannot reach that. */
  reachable: string;
}

function isEnterable(path: string): boolean {
  return ((fs.statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o001) !== 0;
}

function everyoneReaches(path: string): boolean {
  return isEnterable(path) && (path === "/" || everyoneReaches(dirname(path)));
}

export function makeEnterable(path: string): void {
  makeDirectory(path);
  fs.chmodSync(path, 0o711);
}

/** `rmSync` would build two errors for a file that is not there, as is usual. */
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

/** One member's files. The directories are the agent's, so a job can swap none of them for a link. */
export class JobDirectory {
  readonly path: string;
  readonly reachable: string;
  readonly files: { record: string; stdout: string; stderr: string };
  private readonly placedFile: string;

  constructor(
    private readonly roots: JobRoots,
    key: string,
  ) {
    this.path = `${roots.jobs}/${key}`;
    this.reachable = `${roots.reachable}/${key}`;
    const file = (name: string) => `${this.path}/${name}`;
    this.files = { record: file("launch"), stdout: file("stdout"), stderr: file("stderr") };
    this.placedFile = file("member.json");
  }

  create(account: Account): void {
    // A start that a crash cut short may have left these.
    removeFile(this.files.record);
    if (!isEnterable(this.roots.reachable)) makeEnterable(this.roots.reachable);
    for (const path of new Set([this.path, this.reachable])) makeEnterable(path);
    // They are the user's so that /dev/stdout can be opened again.
    for (const path of [this.files.stdout, this.files.stderr]) this.write(path, "", 0o600, account);
  }

  createFile(name: string, content: string, mode: number, account: Account): string {
    const path = `${this.reachable}/${name}`;
    this.write(path, content, mode, account);
    return path;
  }

  createDirectory(name: string, { uid, gid }: Account): string {
    const path = `${this.reachable}/${name}`;
    fs.mkdirSync(path, { recursive: true, mode: 0o700 });
    if (uid !== ownUid) fs.chownSync(path, uid, gid);
    return path;
  }

  writePlaced(placed: Placed): void {
    fs.writeFileSync(this.placedFile, JSON.stringify(placed), { mode: 0o600 });
  }

  readPlaced(): Placed | null {
    try {
      return Placed.parse(JSON.parse(fs.readFileSync(this.placedFile, "utf8")));
    } catch (error) {
      // A crash may have left it missing or cut short. Any other fault says nothing of the member.
      if (codeOf(error) === undefined || codeOf(error) === "ENOENT") return null;
      throw error;
    }
  }

  /** Starts its retention time. */
  retire(): void {
    if (!fs.existsSync(this.path)) return;
    const now = new Date();
    fs.utimesSync(this.path, now, now);
  }

  /** Removes the files that the job opened by name. False if there is more than plain files: that takes a sweep. */
  removePlainFiles(): boolean {
    try {
      for (const name of fs.readdirSync(this.reachable)) fs.unlinkSync(`${this.reachable}/${name}`);
      fs.rmdirSync(this.reachable);
      return true;
    } catch {
      return false;
    }
  }

  note(line: string): void {
    fs.appendFileSync(this.files.record, `${line}\n`, { mode: 0o600 });
  }

  spawnRecord(id: string): string {
    return join(this.path, `launch-${id}`);
  }

  spawnRecords(): string[] {
    return fs
      .readdirSync(this.path)
      .flatMap((name) => (name.startsWith("launch-") ? join(this.path, name) : []));
  }

  readRecord(path = this.files.record): LaunchRecord {
    const size = fs.statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    const isSound = size > 0 && size < 1024 * KiB;
    return parseLaunchRecord(isSound ? fs.readFileSync(path, "utf8") : "");
  }

  private write(path: string, content: string, mode: number, { uid, gid }: Account): void {
    // A new file each time: the user may have changed the mode of an old one.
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
