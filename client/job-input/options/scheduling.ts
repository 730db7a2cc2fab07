import type { WarningSignal } from "../../../events/batch-fields.ts";
import { InputError } from "../../../shared/input-error.ts";
import { parseSignal } from "../../../shared/signals.ts";
import { quoted } from "../../../shared/text.ts";
import { parseDuration, SECOND_MS } from "../../../shared/units.ts";
import { parseArray } from "../array.ts";
import { parseDependencies } from "../dependencies.ts";
import { parseSigned, parseTimeLimit, parseYesNo } from "../values.ts";
import { parseWhen } from "../when.ts";
import { type JobOption, withSlurmUnit } from "./option.ts";

const MAX_WARNING_SECONDS = 65_535;

/** Reads `B:USR1@120`. Slurm's `R:` is about preemption for a reservation, and changes nothing here. */
function parseWarningSignal(text: string): WarningSignal {
  const [, marks = "", name, seconds = "60"] =
    /^(?:([BR]{1,2}):)?([^:@]+)(?:@(\d+))?$/i.exec(text.trim()) ?? [];
  if (name === undefined || Number(seconds) > MAX_WARNING_SECONDS) {
    throw new InputError(
      `${quoted(text)} is not a signal and a count of seconds up to ${MAX_WARNING_SECONDS}, such as B:USR1@120`,
    );
  }
  return { signal: parseSignal(name), beforeMs: Number(seconds) * SECOND_MS, batchOnly: /b/i.test(marks) };
}

export const SCHEDULING_OPTIONS: JobOption[] = [
  {
    names: ["name", "job-name"],
    short: "J",
    value: "TEXT",
    help: "a name for people",
    read: (name) => ({ name }),
  },
  {
    names: ["id"],
    value: "ID",
    help: "choose the id, so that a repeated submit runs the job once",
    read: (id) => ({ id }),
  },
  {
    names: ["time", "time-limit", "walltime"],
    short: "t",
    value: "DURATION",
    help: "time limit, such as 90s, 2h30m or 1-12:00:00",
    read(text, reading) {
      const timeLimitMs =
        reading.inDirective && text === "-1" ? null : parseTimeLimit(withSlurmUnit(text, "m", reading));
      return { timeLimitMs, longestTime: timeLimitMs === null || undefined };
    },
  },
  {
    names: ["grace"],
    value: "DURATION",
    help: "time between TERM and KILL when it is stopped",
    read: (text) => ({ graceMs: parseDuration(text) }),
  },
  {
    names: ["signal"],
    value: "[B:]SIG@SECONDS",
    help: "warn its steps, or with B: its script, this long before the time limit",
    read: (text) => ({ warningSignal: parseWarningSignal(text) }),
  },
  {
    names: ["begin"],
    value: "WHEN",
    help: "start no sooner than this, such as now+2h, 16:00 or 2027-01-31T08:30",
    read: (text) => ({ beginAt: parseWhen(text, Date.now()) }),
  },
  {
    names: ["deadline"],
    value: "WHEN",
    help: "cancel it once it could no longer end by then",
    read: (text) => ({ deadlineAt: parseWhen(text, Date.now()) }),
  },
  {
    names: ["time-min"],
    value: "DURATION",
    help: "with --deadline, the shortest time limit that will do",
    read: (text, reading) => ({ minTimeMs: parseTimeLimit(withSlurmUnit(text, "m", reading)) ?? undefined }),
  },
  {
    names: ["reservation"],
    value: "NAME",
    help: "run in this reservation",
    read: (reservation) => ({ reservation }),
  },
  {
    names: ["wait-for-hosts"],
    help: "queue it even if no host of its pool could ever fit it",
    read: (text) => ({ waitForHosts: parseYesNo(text) || undefined }),
  },
  {
    names: ["account"],
    short: "A",
    value: "NAME",
    help: "the project that it is recorded under",
    read: (account) => ({ account }),
  },
  {
    names: ["priority"],
    value: "N",
    help: "higher starts first (default 0)",
    read: (text) => ({ priority: parseSigned(text) }),
  },
  {
    names: ["preemptible"],
    help: "yield to jobs of higher priority and run again; may borrow past a quota",
    read: (text) => ({ preemptible: parseYesNo(text) }),
  },
  {
    names: ["qos"],
    short: "q",
    value: "NAME",
    help: 'take the priority and preemptibility of one that "berth qos" lists',
    read: (qos) => ({ qos }),
  },
  {
    names: ["array"],
    short: "a",
    value: "INDEXES",
    help: "one task for each index: 1-10000%50 runs 50 at a time",
    read: (text) => ({ array: parseArray(text) }),
  },
  {
    names: ["after"],
    value: "[HOW:]ID",
    repeats: "list",
    help: "wait for that job: ok (default), not-ok, any, started or corresponding; or singleton",
    read: (text) => ({ after: parseDependencies(text, "ok") }),
  },
  {
    names: ["requeue"],
    help: "run again elsewhere if its host is lost",
    read: (text) => ({ requeue: parseYesNo(text), noRequeue: undefined }),
  },
  {
    names: ["hold"],
    short: "H",
    help: "start as HELD, until released",
    read: (text) => ({ hold: parseYesNo(text) }),
  },
];
