import { distance } from "fastest-levenshtein";
import { InputError } from "../../shared/input-error.ts";
import { nearest, quoted } from "../../shared/text.ts";
import type { JobDraft } from "./draft.ts";
import { JOB_OPTIONS, OPTIONS_BY_NAME } from "./options/all.ts";
import { HARMLESS_FLAGS } from "./options/slurm.ts";
import { within } from "./values.ts";
import { strayWordAdvice } from "./words.ts";

export interface DirectiveReader {
  add(draft: JobDraft): void;
  warn(message: string): void;
  /** Called for an unsupported directive that makes no difference to the job. */
  ignored(name: string, why: string): void;
  /** Called for an unsupported directive that would change when, where or how the job runs. */
  unsupported(name: string, hint?: string): void;
}

/** `--time=5`, `--time`, `-t5` or `-t`, as its flag and the value attached to it. */
function splitFlag(word: string): [flag: string, attached: string | undefined] {
  if (!word.startsWith("--")) return [word.slice(0, 2), word.slice(2).replace(/^=/, "") || undefined];
  const at = word.indexOf("=");
  return at < 0 ? [word, undefined] : [word.slice(0, at), word.slice(at + 1)];
}

const INSTEAD = new Map([
  ["--signal", "a job gets TERM at its time limit, and --grace says how long before KILL"],
  ["--open-mode", "a job's first attempt empties its files, and later ones append"],
  ["--ntasks-per-core", "use --hint=nomultithread for whole cores"],
  ["--workdir", "use --chdir"],
]);

/** The flags whose value is optional, each with what it means without one. */
const WHEN_BARE = new Map([
  ["--nice", "100"],
  ["--propagate", "ALL"],
]);

const MAX_TYPOS = 2;

/** The flag that was probably meant. Only a close match counts, since the flag may be a real one of Slurm's. */
function likelyTypo(flag: string): string | undefined {
  const name = flag.replace(/^--/, "");
  const known = [...OPTIONS_BY_NAME.keys()];
  // Slurm accepts a unique prefix of a flag, such as --part for --partition.
  const [whole, other] = known.filter((each) => each.startsWith(name));
  if (whole && !other) return `did you mean --${whole}?`;
  const near = nearest(name, known) ?? "";
  return name.length > MAX_TYPOS && distance(name.slice(0, 100), near) <= MAX_TYPOS
    ? `did you mean --${near}?`
    : undefined;
}

/** Reads the words of one `#SBATCH` line. Berth's own flags may stand there too. */
export function readSbatchLine(words: string[], reader: DirectiveReader): void {
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (word === "hetjob" || word === "packjob") {
      reader.unsupported(word, "use --select for members of mixed shapes");
      continue;
    }
    if (!/^-./.test(word)) throw new InputError(`${quoted(word)} is not a flag; ${strayWordAdvice(word)}`);
    const [flag, attached] = splitFlag(word);
    const option = flag.startsWith("--")
      ? OPTIONS_BY_NAME.get(flag.slice(2))
      : JOB_OPTIONS.find(({ short }) => `-${short}` === flag);
    if (!option) {
      if (attached === undefined && !words[0]?.startsWith("-")) words.shift();
      const why = HARMLESS_FLAGS.get(flag);
      if (why) reader.ignored(flag, why);
      else reader.unsupported(flag, INSTEAD.get(flag) ?? likelyTypo(flag));
      continue;
    }
    if (flag === "--exclusive" && attached !== undefined) {
      reader.warn(`${word} is read as --exclusive: no other job shares the host`);
      reader.add({ wholeHost: true });
      continue;
    }
    const isBare = flag === "--nice" || (words[0] ?? "-").startsWith("-");
    const bare = (isBare ? WHEN_BARE.get(flag) : undefined) ?? (option.value ? undefined : "true");
    const value = attached ?? bare ?? (words[0]?.startsWith("--") ? undefined : words.shift());
    if (value === undefined) throw new InputError(`${flag} needs a value`);
    if (attached === undefined && value === "=") throw new InputError(`${flag}: remove the spaces around =`);
    reader.add(within(flag, () => option.read(value, { inDirective: true, warn: reader.warn })));
  }
}
