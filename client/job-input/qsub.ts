import { InputError } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";
import { parseArray } from "./array.ts";
import { parseDependencies } from "./dependencies.ts";
import type { JobDraft } from "./draft.ts";
import { parseExport } from "./environment.ts";
import { readResourceList } from "./pbs-resources.ts";
import { parseUmask } from "./propagate.ts";
import type { DirectiveReader } from "./sbatch.ts";
import { parseChoice, parsePositive, parseSigned, parseYesNo, within } from "./values.ts";
import { strayWordAdvice } from "./words.ts";

/** Settings from `#PBS` lines that can be applied only after every line has been read. */
export interface PbsExtras {
  join?: "oe" | "eo" | "n";
  interpreter?: string;
  maxRunning?: number;
}

const SWITCHES = "VhzIXf";

const HARMLESS = new Map([
  ["-m", "Berth sends no mail; subscribe to its job events"],
  ["-M", "Berth sends no mail; subscribe to its job events"],
  ["-A", "usage is counted by tenant"],
  ["-P", "usage is counted by tenant"],
  ["-k", "output is written straight to its files"],
  ["-R", "output files are kept"],
  ["-z", "the job's id is always printed"],
]);

/** PBS writes `HOST:PATH`, and has its own names for the array index and the job's id. */
function outputPath(text: string): string {
  return text
    .replace(/^[\w.-]+:(?=\/)/, "")
    .replaceAll("%", "%%")
    .replaceAll("^array_index^", "%a")
    .replace(/\$PBS_JOBID\b|\$\{PBS_JOBID\}/g, "%j")
    .replace(/\$PBS_JOBNAME\b|\$\{PBS_JOBNAME\}/g, "%x");
}

const SETTINGS = new Map<string, (value: string) => JobDraft>([
  ["-N", (name) => ({ name })],
  ["-q", (queue) => ({ pools: [queue.replace(/@.*/, "") || "default"] })],
  ["-o", (path) => ({ output: outputPath(path) })],
  ["-e", (path) => ({ error: outputPath(path) })],
  ["-J", (text) => ({ array: parseArray(text) })],
  ["-t", (text) => ({ array: parseArray(text) })],
  ["-p", (text) => ({ priority: parseSigned(text) })],
  ["-r", (text) => ({ requeue: parseYesNo(text) })],
  ["-u", (user) => ({ user: user.replace(/@.*/, "") })],
  ["-d", (chdir) => ({ chdir })],
  ["-v", (text) => parseExport(text)],
  ["-V", () => ({ export: { base: "all", names: [] } })],
  ["-h", () => ({ hold: true })],
]);

function readAttributes(text: string, reader: DirectiveReader, extras: PbsExtras): void {
  // A list of dependencies has commas of its own.
  for (const item of text.split(/,(?=\w+=)/)) {
    const [name] = item.split("=", 1);
    const value = item.slice(item.indexOf("=") + 1);
    if (name === "depend") reader.add({ after: parseDependencies(value, "ok") });
    else if (name === "umask") reader.add({ umask: parseUmask(value) });
    else if (name === "max_run_subjobs") extras.maxRunning = parsePositive(value);
    else reader.unsupported(`-W ${name}`);
  }
}

function readFlag(flag: string, value: string, reader: DirectiveReader, extras: PbsExtras): void {
  const setting = SETTINGS.get(flag);
  const why = HARMLESS.get(flag);
  if (setting) reader.add(setting(value));
  else if (why) reader.ignored(flag, why);
  else if (flag === "-l") readResourceList(value, reader);
  else if (flag === "-W") readAttributes(value, reader, extras);
  else if (flag === "-j") extras.join = parseChoice(value, ["oe", "eo", "n"]);
  else if (flag === "-S") extras.interpreter = value.replace(/@.*/, "");
  else reader.unsupported(flag);
}

/** Reads the words of one `#PBS` line. */
export function readQsubLine(words: string[], reader: DirectiveReader, extras: PbsExtras): void {
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (!/^-[A-Za-z]/.test(word)) {
      throw new InputError(`${quoted(word)} is not a flag of qsub; ${strayWordAdvice(word)}`);
    }
    const flag = word.slice(0, 2);
    const rest = word.slice(2);
    const isSwitch = SWITCHES.includes(word.charAt(1));
    if (isSwitch && rest !== "") words.unshift(`-${rest}`);
    let value = isSwitch ? "" : rest || words.shift();
    if (value === undefined) throw new InputError(`${flag} needs a value`);
    while (value.endsWith(",") && words.length > 0) value += words.shift();
    const whole = value;
    within(flag, () => readFlag(flag, whole, reader, extras));
  }
}
