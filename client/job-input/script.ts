import { isUtf8 } from "node:buffer";
import { basename } from "node:path";
import { distance } from "fastest-levenshtein";
import { placeIn } from "../../shared/document/document.ts";
import { InputError } from "../../shared/input-error.ts";
import { printable, shorten } from "../../shared/text.ts";
import { extend, type JobDraft, override } from "./draft.ts";
import { type PbsExtras, readQsubLine } from "./qsub.ts";
import { REPLACEMENT } from "./raw-process.ts";
import { type DirectiveReader, readSbatchLine } from "./sbatch.ts";
import { bytesOf, runnableBytes, type ScriptBytes, storedScript } from "./script-bytes.ts";
import { within } from "./values.ts";
import { splitWords } from "./words.ts";

export type Dialect = "SBATCH" | "PBS";

export interface Script {
  draft: JobDraft;
  /** Whether the script expects Slurm's defaults and variables, or PBS's. */
  dialect: Dialect | null;
  join: PbsExtras["join"];
}

export interface ScriptOptions {
  args: string[];
  /** Warn of unsupported directives, and do not refuse them. */
  ignoreUnsupported: boolean;
  warn(message: string): void;
}

const MAX_DIRECTIVES = 1000;
const MAX_SHOWN = 20;

interface Directive {
  dialect: Dialect;
  line: number;
  text: string;
}

/** Such as `#SBTACH -c 4`. `##SBATCH` and `# SBATCH` are how people turn a line off. */
function isMisspelt(line: string): boolean {
  const word = /^#([A-Z]{4,7})\s+-/.exec(line)?.[1];
  return word !== undefined && distance(word, "SBATCH") <= 2;
}

/** Directives end at the first command, as they do for Slurm and PBS. Lines that only look like one get a warning. */
function findDirectives(text: string, warn: (line: number, message: string) => void): Directive[] {
  const found: Directive[] = [];
  let inHeader = true;
  for (const [index, line] of text.split("\n").entries()) {
    const [, indent, dialect, rest = ""] = /^(\s*)#(SBATCH|PBS)(?![\w])(.*)$/s.exec(line) ?? [];
    if (dialect !== "SBATCH" && dialect !== "PBS") {
      if (inHeader && /^\s*#(sbatch|pbs)\s+-/i.test(line))
        warn(index + 1, "is a comment, since a directive is in capitals");
      else if (inHeader && isMisspelt(line)) warn(index + 1, "is a comment; did you mean #SBATCH?");
      inHeader &&= /^\s*(#|$)/.test(line);
    } else if (!inHeader) warn(index + 1, `#${dialect} is ignored after the script's first command`);
    else if (indent && dialect === "SBATCH") warn(index + 1, "#SBATCH is ignored unless it starts its line");
    else found.push({ dialect, line: index + 1, text: rest });
  }
  return found;
}

function withInterpreter(bytes: ScriptBytes, interpreter: string | undefined): ScriptBytes {
  return interpreter ? `#!${bytesOf(interpreter)}\n${bytes.replace(/^#![^\n]*\n/, "")}` : bytes;
}

/** Reads a batch script and its `#SBATCH` or `#PBS` lines. Where it has both, `#SBATCH` wins. */
export function readScript(saved: Buffer, source: string, options: ScriptOptions): Script {
  let warnings = 0;
  const warn = (line: number, message: string) => {
    if (++warnings <= MAX_DIRECTIVES) options.warn(`${placeIn(source, line)}: ${message}`);
  };
  const bytes = runnableBytes(saved, source, warn).replace(/^[ \t\n]+(?=#!)/, (blank) =>
    blank.replace(/[^\n]/g, ""),
  );
  // Directives are read from this text, in which bytes that are not UTF-8 have been replaced.
  const buffer = Buffer.from(bytes, "latin1");
  const text = buffer.toString();
  const isExact = isUtf8(buffer);
  if (text.trim() === "") throw new InputError(`${printable(source)} is empty`);
  const directives = findDirectives(text, warn);
  if (directives.length > MAX_DIRECTIVES) {
    throw new InputError(`${printable(source)} has more than the limit of ${MAX_DIRECTIVES} directives`);
  }
  const drafts: Record<Dialect, JobDraft> = { SBATCH: {}, PBS: {} };
  const extras: PbsExtras = {};
  const refused: string[] = [];
  for (const { dialect, line, text } of directives) {
    const shown = (name: string) => `#${dialect} ${printable(shorten(name, 80))}`;
    const reader: DirectiveReader = {
      add(draft) {
        if (!isExact && JSON.stringify(draft).includes(REPLACEMENT))
          throw new InputError(
            "has a value that is not valid UTF-8; write it in ASCII, or save the script as UTF-8",
          );
        // Slurm and PBS let a later line replace an earlier one's queue, and its kind of GPU.
        const { pools, gpuModels, gpus, totalGpus, gpusPerTask } = draft;
        drafts[dialect] = {
          ...extend(drafts[dialect], draft),
          ...(pools && { pools }),
          ...(gpuModels && (gpus ?? totalGpus ?? gpusPerTask) !== undefined && { gpuModels }),
        };
      },
      warn: (message) => warn(line, message),
      ignored: (name, why) => warn(line, `${shown(name)} is not supported and is ignored: ${why}`),
      unsupported(name, hint) {
        if (options.ignoreUnsupported) warn(line, `${shown(name)} is not supported and is ignored`);
        else
          refused.push(`${placeIn(source, line)}: ${shown(name)} is not supported${hint ? `; ${hint}` : ""}`);
      },
    };
    within(placeIn(source, line), () => {
      const words = splitWords(text, "directive");
      if (dialect === "SBATCH") readSbatchLine(words, reader);
      else readQsubLine(words, reader, extras);
    });
  }
  if (refused.length > 0) {
    const advice = "remove those directives, or add --ignore-unsupported to submit without them";
    throw new InputError([...refused.slice(0, MAX_SHOWN), advice].join("\n"));
  }
  if (/^[ \t]*(srun|pbsdsh)\s/m.test(text)) {
    options.warn(
      `${printable(source)} calls srun or pbsdsh, which Berth does not have; run the program itself, or use --mpi`,
    );
  }
  const draft = override(drafts.PBS, drafts.SBATCH);
  if (draft.array && extras.maxRunning) draft.array = { ...draft.array, maxRunning: extras.maxRunning };
  const has = (dialect: Dialect) => directives.some((directive) => directive.dialect === dialect);
  // The kernel reads `#!` only as a file's first two bytes.
  const script = withInterpreter(bytes.replace(/^\n+(?=#!)/, ""), extras.interpreter);
  return {
    draft: { name: basename(source), ...draft, script: storedScript(script, options.args) },
    dialect: has("SBATCH") ? "SBATCH" : has("PBS") ? "PBS" : null,
    join: extras.join,
  };
}
