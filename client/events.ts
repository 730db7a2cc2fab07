import { setTimeout as sleep } from "node:timers/promises";
import type { JobStatus } from "../events/job-status.ts";
import { JobRef } from "../events/names.ts";
import type { Notice, NoticeType } from "../events/notices.ts";
import { matchesGlob } from "../shared/glob.ts";
import { InputError } from "../shared/input-error.ts";
import { parseTaskId } from "../shared/job-array.ts";
import { SECOND_MS } from "../shared/units.ts";
import {
  FEED_LEASE_MS,
  type FeedEvent,
  feedPartition,
  feedTime,
  JOB_CHANGED,
} from "../store/feed-records.ts";
import type { Link } from "./link.ts";
import { Poller } from "./poller.ts";
import { ask, prepare, type RequestOptions } from "./requests.ts";

/** A notice from the bus. `at` is when the cluster passed it on. */
export type ClusterEvent = Notice & { at: number };

/** An event must match every field that is given. */
export interface EventFilter {
  types?: readonly NoticeType[];
  /** These jobs, by id or number, and the tasks of these arrays. */
  jobs?: readonly string[];
  /** States of jobs or of hosts. */
  states?: readonly string[];
  user?: string;
  pool?: string;
  host?: string;
  /** A job's name, or a shell glob. */
  name?: string;
  /** An operator gets the events of all tenants without this. */
  tenant?: string;
}

export interface FollowOptions extends EventFilter, RequestOptions {
  /** Called once the cluster has begun to pass events on. */
  onFollowing?(): void;
  /** Called if the follower was away for so long that events may have been missed. */
  onGap?(): void;
  /** Called for a job whose name, limits or the like a request has changed. The bus has no notice of that. */
  onJobChanged?(job: JobRef): void;
  /** Awaited before each read, so that a follower whom nobody watches can rest. */
  beforeRead?(): Promise<void>;
}

const RENEW_AFTER_MS = FEED_LEASE_MS / 3;
/** An event is dated before it is written, so each read goes back this far. */
const OVERLAP_MS = 5 * SECOND_MS;
const PAUSE_MS = { local: 200, aws: SECOND_MS };

/** A number that is another tenant's, or that no job had yet, could not be turned into an id beforehand. */
function namesOf({ id, number, arrayNumber }: Pick<JobStatus, "id" | "number" | "arrayNumber">): string[] {
  const task = parseTaskId(id);
  const numbered = task && arrayNumber ? [arrayNumber, `${arrayNumber}_${task.index}`] : [];
  return [id, number, task?.arrayId, ...numbered].filter(Boolean).map(String);
}

export function matchesEvent({ type, detail }: ClusterEvent, filter: EventFilter): boolean {
  const job = type === "Job State Changed" ? detail : undefined;
  const hosts = job?.placement.map(({ host }) => host) ?? ("host" in detail ? [detail.host] : []);
  const { types, jobs, states, user, pool, host, name, tenant } = filter;
  return (
    (!types || types.includes(type)) &&
    (!jobs || (!!job && namesOf(job).some((name) => jobs.includes(name)))) &&
    (!states || ("state" in detail && states.includes(detail.state))) &&
    (user === undefined || job?.user === user) &&
    (pool === undefined || ("pool" in detail && detail.pool === pool)) &&
    (host === undefined || hosts.includes(host)) &&
    (name === undefined || (!!job && (job.name === name || matchesGlob(name, job.name)))) &&
    (tenant === undefined || ("tenant" in detail && detail.tenant === tenant))
  );
}

function inOrder(a: FeedEvent, b: FeedEvent): number {
  return a.at - b.at || Number(a.detail.sequence ?? 0) - Number(b.detail.sequence ?? 0);
}

/** Two functions may each announce the same change of a job, and the bus may deliver one twice. */
function identityOf({ id, type, detail }: FeedEvent): string {
  return type === "Job State Changed" ? `${detail.tenant} ${detail.id} ${detail.sequence}` : id;
}

/** Yields the notices that are put on the bus from now on, until `signal` aborts or the caller stops. */
export async function* followEvents(link: Link, options: FollowOptions): AsyncGenerator<ClusterEvent> {
  const { signal, onFollowing, onGap } = options;
  const { operator, tenant, endpoint } = link.config;
  if (!operator && (options.tenant ?? tenant) !== tenant)
    throw new InputError(
      `only an operator may follow ${options.tenant}, and this client is tenant ${tenant}`,
    );
  const request = prepare(link, "Follow Events", {}, false);
  let askedAt = Date.now();
  const answer = await ask(link, request, () => link.store.followAnswers.get(request.ref), options);
  // Events are dated by the cluster's clock. This errs on the early side.
  const clockOffsetMs = answer.value.at - Date.now();
  onFollowing?.();

  const poller = new Poller(link, options);
  let from = answer.value.at;
  let seen = new Set<string>();
  for (;;) {
    await options.beforeRead?.();
    if (Date.now() - askedAt > RENEW_AFTER_MS) {
      await poller.call(() => link.put([request]));
      if (Date.now() - askedAt > FEED_LEASE_MS) onGap?.();
      askedAt = Date.now();
    }
    const readAt = Date.now() + clockOffsetMs;
    const range = { before: feedTime(from - 1) };
    const rows = await poller.call(() =>
      link.store.feedEvents.within([feedPartition(request.ref.tenant)], range),
    );
    const events = rows.map(({ value }) => value).sort(inOrder);
    for (const stored of events) {
      if (seen.has(identityOf(stored))) continue;
      seen.add(identityOf(stored));
      const { id: _, ...fields } = stored;
      const event = fields as ClusterEvent;
      if (fields.type === JOB_CHANGED) options.onJobChanged?.(JobRef.parse(fields.detail));
      else if (matchesEvent(event, options)) yield event;
    }
    seen = new Set(events.map(identityOf));
    from = Math.max(from, readAt - OVERLAP_MS);
    await sleep(endpoint ? PAUSE_MS.local : PAUSE_MS.aws, undefined, { signal }).catch(() =>
      signal?.throwIfAborted(),
    );
  }
}
