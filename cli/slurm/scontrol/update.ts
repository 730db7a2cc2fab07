import type { BerthClient } from "../../../client/client.ts";
import { RequestRejected } from "../../../client/errors.ts";
import { parseDependencies } from "../../../client/job-input/dependencies.ts";
import { parseInteger, parsePositive, parseSigned, parseYesNo } from "../../../client/job-input/values.ts";
import { parseDeadline, parseWhen } from "../../../client/job-input/when.ts";
import type { JobStatus } from "../../../events/job-status.ts";
import type { JobChange } from "../../../events/requests.ts";
import { mapLimited } from "../../../shared/batches.ts";
import { parseLongHostList } from "../../../shared/host-list.ts";
import { InputError } from "../../../shared/input-error.ts";
import { isFinal } from "../../../shared/job-state.ts";
import { MINUTE_MS, parseSize } from "../../../shared/units.ts";
import { ExactError } from "../command.ts";
import { withCluster } from "../view/cluster.ts";
import { parseMinutes } from "../view/minutes.ts";
import { actOnJobs, FINISHED } from "./control.ts";
import type { ScontrolFlags } from "./flags.ts";
import { keyword } from "./keyword.ts";
import { RESERVATION_KEY, updateReservation } from "./reservations.ts";
import { readSettings, type Setting, unsupported, withEntityJoined } from "./settings.ts";

/** Reads a value at once, so that a bad one is refused before any job is changed. */
type Reader = (value: string) => (job: JobStatus) => JobChange;

const fixed =
  (read: (value: string) => JobChange): Reader =>
  (value) => {
    const change = read(value);
    return () => change;
  };

/** A leading sign adds to the limit or takes from it. */
const timeLimit: Reader = (value) => {
  const ms = parseMinutes(value.replace(/^[+-]/, ""));
  if (!/^[+-]/.test(value)) return () => ({ timeLimitMs: ms });
  const by = (ms ?? 0) * (value.startsWith("-") ? -1 : 1);
  return ({ timeLimitMs }) => ({ timeLimitMs: timeLimitMs && Math.max(MINUTE_MS, timeLimitMs + by) });
};

const name = fixed((name) => ({ name }));
const begin = fixed((value) => ({ beginAt: parseWhen(value, Date.now()) }));
const memory = (value: string) => parseSize(/^\d+$/.test(value) ? `${value}M` : value);

const JOB_SETTINGS: Record<string, Reader> = {
  "timel|imit": timeLimit,
  "jobna|me": name,
  "na|me": name,
  "pri|ority": fixed((value) => ({ priority: parseInteger(value) })),
  "ni|ce": fixed((value) => ({ priority: -parseSigned(value || "100") || 0 })),
  "d|ependency": fixed((value) => ({
    after: value === "" || value === "0" ? [] : parseDependencies(value, "any"),
  })),
  "par|tition": fixed((value) => ({ pools: value.split(",") })),
  "arraytaskt|hrottle": fixed((value) => ({ maxRunning: parseInteger(value) || null })),
  "st|arttime": begin,
  "el|igibletime": begin,
  "dea|dline": fixed((value) => ({ deadlineAt: parseDeadline(value, Date.now()) })),
  "q|os": fixed((qos) => ({ qos })),
  "res|ervationname": fixed((reservation) => ({ reservation })),
  "ac|count": fixed((account) => ({ account })),
  "com|ment": fixed((comment) => ({ comment })),
  "requ|eue": fixed((value) => ({ requeue: parseYesNo(value) })),
  "minmemoryn|ode": fixed((value) => ({ memoryBytes: memory(value) })),
  "minmemoryc|pu": (value) => {
    const bytes = memory(value);
    return ({ resources }) => ({ memoryBytes: bytes * Math.max(1, resources.cpus) });
  },
  "minc|pusnode": fixed((value) => ({ cpus: parsePositive(value) })),
  "numc|pus": (value) => {
    const cpus = parsePositive(value);
    return ({ members }) => ({ cpus: Math.ceil(cpus / members) });
  },
};

const JOB_KEY = { "job|id": true };

function readSetting(setting: Setting): (job: JobStatus) => JobChange {
  const reader = keyword(setting.key, JOB_SETTINGS);
  if (!reader) throw unsupported(setting);
  try {
    return reader(setting.value);
  } catch (error) {
    throw error instanceof InputError
      ? new InputError(`Invalid ${reader === timeLimit ? "TimeLimit" : setting.key} value\n${error.message}`)
      : error;
  }
}

function updateJobs(jobs: string, settings: readonly Setting[], flags: ScontrolFlags): Promise<number> {
  const changes = settings.map(readSetting);
  if (changes.length === 0) throw new ExactError("No changes specified");
  return actOnJobs([jobs], flags, async (client, job) => {
    if (isFinal(job.state)) return FINISHED;
    const change: JobChange = Object.assign({}, ...changes.map((changeOf) => changeOf(job)));
    try {
      change.after &&= await client.resolveDependencies(change.after, { numbersOnly: true });
      // Slurm holds a job by giving it the priority 0.
      if (settings.some(({ key, value }) => /^pri/i.test(key) && Number(value) === 0))
        await client.hold(job.id);
      return await client.change(job.id, change);
    } catch (error) {
      if (error instanceof RequestRejected && /pools/.test(error.field))
        return "Invalid partition name specified";
      if (error instanceof RequestRejected && /after/.test(error.field)) return "Job dependency problem";
      if (error instanceof RequestRejected && /qos/.test(error.field)) return "Invalid qos specification";
      throw error;
    }
  });
}

type HostChange = (client: BerthClient, host: string, reason: string | undefined) => Promise<void>;
const drain: HostChange = (client, host, reason) => client.drain(host, { reason });
const undrain: HostChange = (client, host) => client.undrain(host);
const HOST_STATES: Record<string, HostChange> = {
  "dra|in": drain,
  "fa|il": drain,
  "do|wn": (client, host, reason) => client.drain(host, { reason, deadline: Date.now() }),
  "res|ume": undrain,
  "und|rain": undrain,
  "id|le": undrain,
};

function updateHosts(list: string, settings: readonly Setting[], flags: ScontrolFlags): Promise<number> {
  const given: { state?: Setting; reason?: Setting } = {};
  for (const setting of settings) {
    const key = keyword(setting.key, { "s|tate": "state", "r|eason": "reason" } as const);
    if (!key) throw unsupported(setting);
    given[key] = setting;
  }
  if (!given.state && !given.reason) throw new ExactError("No changes specified");
  const change = given.state ? keyword(given.state.value, HOST_STATES) : drain;
  if (!change)
    throw new ExactError(
      `Invalid input: ${given.state?.word}\nRequest aborted\nValid states are: DOWN DRAIN FAIL IDLE RESUME UNDRAIN`,
    );
  if (change !== undrain && !given.reason?.value)
    throw new ExactError("You must specify a reason when DOWNING or DRAINING a node. Request denied");
  const refuse = (cause: string) => new ExactError(`slurm_update error: ${cause}`);
  const named = list.toUpperCase() === "ALL" ? undefined : parseLongHostList(list);
  return withCluster("slurm_update error", flags.clusters, async (client) => {
    if (!client.config.operator) throw refuse("Invalid user id\nberth: only an operator may change hosts");
    const known = new Map((await client.hosts()).map((status) => [status.host, status]));
    const hosts = named ?? [...known.keys()];
    if (!hosts.every((host) => known.has(host))) throw refuse("Invalid node name specified");
    // A reason alone replaces that of a drain, and a host in service has nothing to resume.
    const needsDrain = !given.state || /^(res|und)/i.test(given.state.value);
    const isWell = (host: string) =>
      known.get(host)?.state === "READY" && !(given.state && known.get(host)?.healthNote);
    const chosen = hosts.filter((host) => !needsDrain || !isWell(host));
    await mapLimited(chosen, (host) => change(client, host, given.reason?.value));
    if (chosen.length < hosts.length) throw refuse("Invalid node state specified");
    return 0;
  });
}

export async function update(words: string[], flags: ScontrolFlags): Promise<number> {
  const settings = readSettings(withEntityJoined(words));
  const job = settings.find(({ key }) => keyword(key, JOB_KEY));
  const host = settings.find(({ key }) => keyword(key, { "node|name": true }));
  const rest = settings.filter((setting) => setting !== (job ?? host));
  if (job) return updateJobs(job.value, rest, flags);
  if (host) return updateHosts(host.value, rest, flags);
  if (settings.some(({ key }) => keyword(key, RESERVATION_KEY))) return updateReservation(settings, flags);
  if (settings.some(({ key }) => keyword(key, { "par|titionname": true })))
    throw new InputError('Berth\'s scontrol cannot change a partition; "berth pools set" does');
  throw new ExactError(
    'No valid entity in update command\nInput line must include "NodeName", "ReservationName" or "JobId"',
  );
}
