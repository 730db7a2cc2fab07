import { InputError } from "../../shared/input-error.ts";
import { printable, quoted } from "../../shared/text.ts";
import { SECOND_MS } from "../../shared/units.ts";
import { type Row, readTable } from "../simulate/table.ts";
import { COLUMNS } from "./columns.ts";
import { type Clock, type History, LeftOut, type PastJob } from "./history.ts";
import { type Counted, jobIn } from "./row-job.ts";
import { findSacctLayout, SACCT_COMMAND, sacctRows } from "./sacct.ts";
import { looksLikeSwf, readSwf } from "./swf.ts";

const CSV_EXAMPLE = "job_id,user,submit_time,run_time,time_limit,num_cpus,num_gpus";
const SACCT_WORDS = [/\bJobID(Raw)?\b/i, /\bSubmit\b/i, /\b(Alloc|Req|N)(CPUS|TRES)\b/i];
/** A spreadsheet's numbers for the days of the years 2009 to 2036, if they are read as seconds. */
const DAY_NUMBERS = { from: 40_000 * SECOND_MS, to: 50_000 * SECOND_MS };
/** Such as `12.batch` or `12_3.0`. */
const STEP_ID = /^\d+([_+]\d+)?\./;
/** A job's id and a bar, with which a line of `sacct -P` starts. */
const SACCT_RECORD = /^\s*\d[\w.+,%[\]-]*\|/;

function requireColumns(row: Row, source: string, isSacct: boolean): void {
  const hasAny = (...names: (keyof typeof COLUMNS)[]) => names.some((name) => row.has(name));
  const missing = [
    !hasAny("submit_time") && "submit time",
    !hasAny("run_time", "wall_time") && !(hasAny("start_time") && hasAny("end_time")) && "run time",
    !hasAny("num_cpus", "num_gpus", "num_nodes", "AllocTRES", "ReqTRES") && "CPUs, GPUs or nodes",
  ].filter(Boolean);
  const fix = isSacct ? `make the file with: ${SACCT_COMMAND}` : `the header could be ${CSV_EXAMPLE}`;
  if (missing.length > 0)
    throw new InputError(`${source} has no column for a job's ${missing.join(", or its ")}; ${fix}`);
}

/**
 * A step has no user and no time limit. That tells it where its id is cut short before the dot, and tells it from a
 * job whose id a data tool has written as `12.0`.
 */
function isStep(row: Row): boolean {
  const id = row.text("job_id");
  const jobsOnly = ["user_name", "time_limit", "TimelimitRaw"].filter((column) => row.has(column));
  if (/^\d+\.0$/.test(id)) return !row.text("user_name");
  return (
    STEP_ID.test(id) || (id.endsWith("+") && jobsOnly.length > 0 && !jobsOnly.some((it) => row.text(it)))
  );
}

/** sacct writes these as whole numbers, so a point in one is some spreadsheet's mark for thousands. */
function refuseThousandsPoints(row: Row): void {
  for (const column of ["run_time", "TimelimitRaw", "num_cpus", "num_nodes"]) {
    const text = row.text(column);
    if (/^[1-9]\d{0,2}\.\d{3}$/.test(text))
      throw row.fault(
        column,
        `${quoted(text)} is not a whole number; save the file with no marks for thousands`,
      );
  }
}

function readRows(
  rows: Iterable<Row>,
  source: string,
  format: "sacct" | "csv",
  counted: Counted,
  leftOut: LeftOut,
): History {
  const isSacct = format === "sacct";
  const jobs: PastJob[] = [];
  const seen = new Set<string>();
  let firstClock: Clock | undefined;
  for (const row of rows) {
    if (jobs.length === 0) requireColumns(row, source, isSacct);
    if (isSacct) refuseThousandsPoints(row);
    // Slurm's priority is the outcome of the order that is to be replaced, and not what the user asked for.
    const found = isSacct && isStep(row) ? "a step of a job" : jobIn(row, counted, !isSacct);
    if (typeof found === "string") {
      leftOut.add(found, row.line);
      continue;
    }
    const { clock, ...job } = found;
    firstClock ??= clock;
    if (clock !== firstClock)
      throw row.fault(
        "submit_time",
        `${quoted(row.text("submit_time"))} is not written like the times above it`,
      );
    // Dumps of one month each, joined, repeat the jobs that ran across the turn of a month.
    const run = `${job.name} ${job.submittedAt} ${job.recordedWaitMs}`;
    if (seen.has(run)) leftOut.add("repeats an earlier row", row.line);
    else jobs.push(job);
    if (isSacct && !job.name.endsWith("+")) seen.add(run);
  }
  return { format, clock: firstClock ?? "seconds", jobs, leftOut };
}

/** Semicolons between cells come from a spreadsheet in which a point may mark thousands. */
function refuseAmbiguousMarks(lines: readonly string[], source: string): void {
  const at = lines.findIndex((line) => /;[1-9]\d{0,2}[.,]\d{3}(;|$)/.test(line));
  if (at >= 0)
    throw new InputError(
      `${source}, line ${at + 1}: a number such as 1.234 could be a fraction or thousands; save the file with commas between the cells, and no marks for thousands`,
    );
}

/** A spreadsheet may save a date as its number of days, which would be read as seconds. */
function refuseDayNumbers({ jobs, clock }: History, source: string): void {
  const isDayNumber = ({ submittedAt }: PastJob) =>
    submittedAt > DAY_NUMBERS.from && submittedAt < DAY_NUMBERS.to;
  const fractions = jobs.filter(({ submittedAt }) => submittedAt % SECOND_MS !== 0);
  if (clock === "seconds" && 2 * fractions.length > jobs.length && jobs.every(isDayNumber))
    throw new InputError(
      `${source}: the submit times look like a spreadsheet's numbers for days; format them as yyyy-mm-dd hh:mm:ss, or count seconds from 0`,
    );
}

function readAnyFormat(text: string, file: string, counted: Counted): History {
  const source = printable(file);
  const lines = text.split("\n");
  const leftOut = new LeftOut();
  const layout = findSacctLayout(lines);
  if (layout) return readRows(sacctRows(lines, layout, source, leftOut), source, "sacct", counted, leftOut);
  if (looksLikeSwf(lines))
    return { format: "swf", clock: "seconds", jobs: readSwf(lines, source, leftOut), leftOut };
  const top = text.slice(0, 65_536);
  if (SACCT_RECORD.test(top))
    throw new InputError(
      `${source} has no header; run sacct without -n, or add a first line that names its fields, as in JobID|User|Submit|Elapsed|AllocCPUS`,
    );
  if (text.trim() !== "" && (/^\s*[{[]/.test(top) || !/submi|arriv|queued|creation/i.test(top)))
    throw new InputError(
      `${source} is not SWF, and has no header that names a submit time; give CSV with a header such as ${CSV_EXAMPLE}, or the output of: ${SACCT_COMMAND}`,
    );
  const format = SACCT_WORDS.every((word) => word.test(top)) ? "sacct" : "csv";
  const history = readRows(readTable(text, file, COLUMNS), source, format, counted, leftOut);
  refuseAmbiguousMarks(lines, source);
  return history;
}

/** Tells the format from the text. A job that ran past its time limit is cut there. */
export function readHistory(text: string, file: string, counted: Counted): History {
  const history = readAnyFormat(text, file, counted);
  if (history.format !== "swf") refuseDayNumbers(history, printable(file));
  for (const job of history.jobs) job.runMs = Math.min(job.runMs, job.timeLimitMs ?? Infinity);
  history.jobs.sort((a, b) => a.submittedAt - b.submittedAt);
  return history;
}
