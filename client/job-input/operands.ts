import { closeSync, openSync, readSync, statSync } from "node:fs";
import { basename } from "node:path";
import { findProgram } from "../../shared/system/find-program.ts";
import { printable } from "../../shared/text.ts";
import { KiB } from "../../shared/units.ts";
import { OPTIONS_BY_NAME } from "./options/all.ts";

export const STDIN = "-";
export const DIRECTIVE = /^#(SBATCH|PBS)\s/m;

/** Berth's flags that are not settings of the job. */
const COMMAND_FLAGS = ["dry-run", "json", "ignore-unsupported"];

/** The start of a regular file, with one character for each byte. Null if there is no such file to read. */
function headOf(path: string, bytes: number): string | null {
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return null;
    const head = Buffer.alloc(bytes);
    const file = openSync(path, "r");
    const length = readSync(file, head);
    closeSync(file);
    return head.toString("latin1", 0, length);
  } catch {
    return null;
  }
}

function isCompiled(head: string): boolean {
  return ["\x7fELF", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"].some((magic) => head.startsWith(magic));
}

/** Whether a word names a batch script: a file that is not a compiled program, or a name that only a script would have. */
export function namesScript(word: string): boolean {
  if (word === STDIN || /\.(sh|bash|sbatch|slurm|pbs|job)$/.test(word)) return true;
  const head = headOf(word, 4);
  if (head !== null) return !isCompiled(head);
  try {
    return statSync(word).isFIFO();
  } catch {
    return false;
  }
}

/** A note for a command such as `./train.sh` or `bash train.sh`, if that file has directives. */
export function unreadDirectives([program = "", argument = ""]: readonly string[]): string | null {
  const path = /^(ba|da|k|z|t?c)?sh$/.test(basename(program)) ? argument : program;
  const head = headOf(path, 64 * KiB) ?? headOf(findProgram(path) ?? "", 64 * KiB) ?? "";
  const dialect = isCompiled(head) ? undefined : DIRECTIVE.exec(head)?.[1];
  if (!dialect) return null;
  return `the #${dialect} directives of ${printable(path)} were not read, since it is run as a command; to use them, give the script's name alone, with no -- before it`;
}

/** A note for `job.sh --time 1h`, whose author may think that Berth reads the flag. */
export function misplacedFlag([name = "", ...args]: readonly string[]): string | null {
  const flag = args
    .slice(0, args.includes("--") ? args.indexOf("--") : undefined)
    .flatMap((word) => /^--([\w-]+)/.exec(word)?.[1] ?? [])
    .find((each) => OPTIONS_BY_NAME.has(each) || COMMAND_FLAGS.includes(each));
  if (flag === undefined) return null;
  return `--${flag} is passed to ${printable(name)}, since it comes after that name; Berth's own flags go before it`;
}

/**
 * A script's arguments, without a `--` that only marks where its flags begin. After one of the script's
 * flags, a `--` is the script's own.
 */
export function scriptArguments(words: readonly string[]): string[] {
  const first = words.findIndex((word) => /^-./.test(word));
  return words.filter((word, index) => index !== first || word !== "--");
}
