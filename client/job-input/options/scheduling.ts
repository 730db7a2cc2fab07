import { parseDuration } from "../../../shared/units.ts";
import { parseArray } from "../array.ts";
import { parseDependencies } from "../dependencies.ts";
import { parseSigned, parseTimeLimit, parseYesNo } from "../values.ts";
import { type JobOption, withSlurmUnit } from "./option.ts";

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
    read: (text, reading) => ({
      timeLimitMs:
        reading.inDirective && text === "-1" ? null : parseTimeLimit(withSlurmUnit(text, "m", reading)),
    }),
  },
  {
    names: ["grace"],
    value: "DURATION",
    help: "time between TERM and KILL when it is stopped",
    read: (text) => ({ graceMs: parseDuration(text) }),
  },
  {
    names: ["priority"],
    value: "N",
    help: "higher starts first (default 0)",
    read: (text) => ({ priority: parseSigned(text) }),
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
    help: "wait until that job ends: ok (default), not-ok or any",
    read: (text) => ({ after: parseDependencies(text, "ok") }),
  },
  {
    names: ["requeue"],
    help: "run again elsewhere if its host is lost",
    read: (text) => ({ requeue: parseYesNo(text) }),
  },
  {
    names: ["hold"],
    short: "H",
    help: "start as HELD, until released",
    read: (text) => ({ hold: parseYesNo(text) }),
  },
];
