import { logPrefix, type Stream } from "../../events/connection.ts";
import type { JobRecord, Member } from "../../functions/store/job-record.ts";
import { shardsOf } from "../../functions/store/layout.ts";
import { mapLimited } from "../../shared/batches.ts";
import { InputError } from "../../shared/input-error.ts";
import { arraySize, indexAt, taskId } from "../../shared/job-array.ts";
import { isFinal } from "../../shared/job-state.ts";
import { plural } from "../../shared/text.ts";
import type { Link } from "./link.ts";
import { LogCursor } from "./log-cursor.ts";
import { Poller, type PollOptions } from "./poller.ts";
import { jobRef, statusOf } from "./statuses.ts";

export interface LogOptions extends PollOptions {
  /** Go on until the job has ended. */
  follow?: boolean;
  stream?: Stream;
  /** Only this member of a gang, counted from 0. */
  member?: number;
  /** An earlier attempt of a job that ran again, counted from 1. By default, the latest. */
  attempt?: number;
  /** Told of output that is not in the bucket, and of a new attempt. */
  onNotice?(message: string): void;
}

export interface LogChunk {
  jobId: string;
  attempt: number;
  member: number;
  stream: Stream;
  data: Uint8Array;
}

interface Source {
  member: Member;
  stream: Stream;
  cursor: LogCursor;
}

const STREAMS = ["stdout", "stderr"] as const;
/** An agent tries a bucket that it could not reach at least every 30 seconds. */
const LATE_OUTPUT_MS = 45_000;

function hasUnread({ member, stream, cursor }: Source): boolean {
  const shipped = member.result?.output;
  if (shipped) return cursor.offset < shipped[`${stream}Bytes`];
  return member.result !== null || !member.idle;
}

/** The member ended while the bucket was out of reach, and its host has yet to catch up. */
function isLate({ member: { result, startedAt }, cursor }: Source): boolean {
  return result?.output === null && startedAt !== null && cursor.end === null;
}

/** What the bucket lacks of a member that has ended. */
function shortfall(source: Source): string | null {
  const { member, stream, cursor } = source;
  const shipped = member.result?.output;
  if (isLate(source)) return `${member.host} has not shipped all of the output; its own files have it`;
  const missing = (shipped?.[`${stream}Bytes`] ?? 0) - cursor.offset;
  if (missing > 0) return `the last ${plural(missing, "byte")} of ${stream} are not in the log bucket`;
  const cut = (shipped ?? cursor.end)?.truncated;
  return cut ? `the output passed the cap on what ${member.host} ships, and is cut short here` : null;
}

/** What the cursor's last look found. */
async function* chunksOf(
  cursor: LogCursor,
  origin: Omit<LogChunk, "data">,
  skipGaps: boolean,
  poller: Poller,
  { onNotice }: LogOptions,
): AsyncGenerator<LogChunk> {
  const next = () => poller.call(() => cursor.next(skipGaps));
  for (let pieces = await next(); pieces.length > 0; pieces = await next()) {
    for (const { missing, data } of pieces) {
      if (missing > 0) onNotice?.(`${plural(missing, "byte")} of ${origin.stream} are not in the log bucket`);
      if (data.length > 0) yield { ...origin, data };
    }
  }
}

class JobOutput {
  private readonly sources = new Map<string, Source>();
  private attempt = 0;

  constructor(
    private readonly link: Link,
    private readonly poller: Poller,
    private readonly options: LogOptions,
  ) {}

  /** All that has been shipped since the last call. */
  async *read(job: JobRecord): AsyncGenerator<LogChunk> {
    const { poller, options } = this;
    if (job.attempt !== this.attempt && this.sources.size > 0) {
      yield* this.drain(job);
      this.sources.clear();
      options.onNotice?.(`job ${job.jobId} is running again, as attempt ${job.attempt}`);
    }
    if (this.attempt === 0 && job.attempt > (job.members.length > 0 ? 1 : 0)) {
      const shown =
        job.members.length > 0
          ? `this is attempt ${job.attempt} of job ${job.jobId}`
          : `job ${job.jobId} has no attempt in place`;
      if (options.attempt === undefined)
        options.onNotice?.(`${shown}; an earlier one's output, which --attempt selects, is not shown`);
    }
    this.attempt = job.attempt;
    for (const member of job.members) {
      if (options.member !== undefined && options.member !== member.index) continue;
      for (const stream of options.stream ? [options.stream] : STREAMS) {
        const prefix = logPrefix(
          member.host,
          { ...job, attempt: member.attempt, member: member.index },
          stream,
        );
        const cursor = this.sources.get(prefix)?.cursor ?? new LogCursor(this.link.bucket, prefix);
        this.sources.set(prefix, { member, stream, cursor });
      }
    }
    for await (const chunk of this.drain(job)) {
      poller.stir();
      yield chunk;
    }
  }

  /** Whether a host that is still there owes output. */
  expectsMore(): boolean {
    return [...this.sources.values()].some(
      (source) => isLate(source) && source.member.result?.cause !== "lost",
    );
  }

  shortfalls(): Set<string> {
    return new Set([...this.sources.values()].flatMap((source) => shortfall(source) ?? []));
  }

  private async *drain({ jobId }: JobRecord): AsyncGenerator<LogChunk> {
    const open = [...this.sources.values()].filter(hasUnread);
    if (open.length === 0) return;
    await this.poller.call(() => mapLimited(open, ({ cursor }) => cursor.look()));
    for (const { member, stream, cursor } of open) {
      const origin = { jobId, attempt: member.attempt, member: member.index, stream };
      yield* chunksOf(cursor, origin, member.result !== null, this.poller, this.options);
    }
  }
}

/** A job's item forgets where its earlier attempts ran, so the bucket is asked under each host's name. */
async function* earlierOutput(
  link: Link,
  poller: Poller,
  { tenant, jobId, memberCount }: JobRecord,
  attempt: number,
  options: LogOptions,
): AsyncGenerator<LogChunk> {
  const hosts = await poller.call(() => link.store.hosts.within(shardsOf("hosts")));
  const listings = await mapLimited(hosts, async ({ value: { host } }) => {
    const folder = `${tenant}/host=${host}/${jobId}/${attempt}.`;
    const objects = await poller.call(() => link.bucket.list(folder));
    return objects.map(({ key }) => [Number.parseInt(key.slice(folder.length), 10), host] as const);
  });
  const hostOf = new Map(listings.flat());
  if (hostOf.size === 0) {
    options.onNotice?.(
      `no output of attempt ${attempt} of job ${jobId} was found: it shipped none, or its host's record is gone`,
    );
  }
  for (let member = 0; member < memberCount; member++) {
    const host = hostOf.get(member);
    if (host === undefined || (options.member ?? member) !== member) continue;
    for (const stream of options.stream ? [options.stream] : STREAMS) {
      const cursor = new LogCursor(link.bucket, logPrefix(host, { tenant, jobId, attempt, member }, stream));
      await poller.call(() => cursor.look());
      yield* chunksOf(cursor, { jobId, attempt, member, stream }, true, poller, options);
    }
  }
}

/** A job's output as it was written. For an array, its tasks' in order of index. */
export async function* readLogs(link: Link, jobId: string, options: LogOptions): AsyncGenerator<LogChunk> {
  const poller = new Poller(link, options);
  const record = (id: string) =>
    poller.call(async () => (await link.store.jobs.get(jobRef(link, id)))?.value);

  async function* outputOf(id: string, first: JobRecord | undefined): AsyncGenerator<LogChunk> {
    const output = new JobOutput(link, poller, options);
    let state: string | undefined;
    let giveUpAt = Infinity;
    for (let job = first; ; job = await record(id)) {
      // A task that has not been taken yet has no item.
      const now = job ?? (await poller.call(() => statusOf(link, id)));
      if (now.state !== state) poller.stir();
      state = now.state;
      job ??= isFinal(now.state) ? await record(id) : undefined;
      if (job) yield* output.read(job);
      if (isFinal(now.state)) {
        // A reader that does not follow waits only for the output of a job that has just ended.
        const since = options.follow ? Date.now() : Math.min(Date.now(), now.endedAt ?? 0);
        giveUpAt = Math.min(giveUpAt, since + LATE_OUTPUT_MS);
        if (!output.expectsMore() || Date.now() > giveUpAt) break;
      } else if (!options.follow) break;
      await poller.pause();
    }
    for (const message of output.shortfalls()) options.onNotice?.(message);
  }

  let job = await record(jobId);
  if (job && options.member !== undefined && options.member >= job.memberCount) {
    throw new InputError(`job ${jobId} has ${plural(job.memberCount, "member")}, counted from 0`);
  }
  const array = job?.tasks?.array;
  const { attempt } = options;
  if (attempt !== undefined) {
    if (array)
      throw new InputError(
        `job ${jobId} is an array; for an attempt, name a task, as in ${taskId(jobId, indexAt(array, 0))}`,
      );
    const latest = (job ?? (await poller.call(() => statusOf(link, jobId)))).attempt;
    if (!Number.isInteger(attempt) || attempt < 1 || attempt > latest)
      throw new InputError(`job ${jobId} has had ${plural(latest, "attempt")}, counted from 1`);
    if (job && (attempt < latest || job.members.length === 0))
      return yield* earlierOutput(link, poller, job, attempt, options);
  }
  if (!array) return yield* outputOf(jobId, job);
  for (let position = 0; position < arraySize(array); position++) {
    const untaken = () => position >= (job?.tasks?.taken ?? 0);
    if (untaken()) job = await record(jobId);
    if (untaken() && (!options.follow || !job || isFinal(job.state))) return;
    const id = taskId(jobId, indexAt(array, position));
    yield* outputOf(id, await record(id));
  }
}
