import { InputError } from "../../shared/input-error.ts";
import { quoted, redact } from "../../shared/text.ts";
import type { Export, JobDraft } from "./draft.ts";
import { parsePair } from "./values.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

/** The variables that a job gets by default: search paths for programs and libraries, and the locale. */
const BASIC_VARIABLES =
  /^(PATH|LD_LIBRARY_PATH|PYTHONPATH|VIRTUAL_ENV|CONDA_PREFIX|CONDA_DEFAULT_ENV|JAVA_HOME|CUDA_HOME|MODULEPATH|LANG|LANGUAGE|LC_[A-Z]+|TZ)$/;

/** These describe the submitter's session or job, and would be wrong in the new job. */
const SESSION_VARIABLES =
  /^(_|HOME|USER|LOGNAME|SHELL|MAIL|HOSTNAME|PWD|OLDPWD|SHLVL|TMPDIR|TERM|DISPLAY|XAUTHORITY|TMUX(_PANE)?|STY|(SSH|DBUS|XDG_SESSION|XDG_RUNTIME|SUDO|BERTH|SLURM|PBS|PMIX?|OMPI_COMM)_.*|(CUDA|NVIDIA)_VISIBLE_DEVICES|OFFLOAD_DEVICES)$/;

const CREDENTIAL =
  /SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|TOKEN(?![A-Z])|(^|_)(KEY|PASS|PWD|PAT|AUTH|COOKIE)(_|$)/i;

/** Reads `ALL`, `NONE`, or a list such as `ALL,MODE=fast,DATA_DIR`. Without ALL or NONE, `listBase` applies. */
export function parseExport(text: string, listBase?: Export["base"]): JobDraft {
  const wanted: Export = { base: listBase, names: [] };
  const env: Record<string, string> = {};
  for (const [item] of text.matchAll(/(?:"[^"]*"|'[^']*'|[^,])+/g)) {
    const word = item.trim();
    if (word.includes("=")) {
      const [name, value] = parsePair(word, "MODE=fast");
      env[name] = value.replace(/^(["'])(.*)\1$/s, "$2");
    } else if (/^all$/i.test(word)) wanted.base = "all";
    else if (/^(none|nil)$/i.test(word)) wanted.base = "none";
    else if (/^[A-Za-z_]\w*$/.test(word)) wanted.names.push(word);
    else
      throw new InputError(
        `${quoted(word)} is not a variable's name; put quotes around a value that has a comma`,
      );
  }
  return { export: wanted, env };
}

/**
 * The submitter's variables that go with a job. A job is stored and travels in events, so what looks like a
 * credential goes only when it is named. `own` are the names that the job sets for itself.
 */
export function exported(
  { base, names }: Required<Export>,
  environment: Environment,
  own: readonly string[],
  warn: (message: string) => void,
): Record<string, string> {
  const taken: [string, string][] = [];
  const withheld: string[] = [];
  for (const [name, value] of Object.entries(environment)) {
    if (value === undefined || own.includes(name)) continue;
    const inBase =
      base === "all" ? !SESSION_VARIABLES.test(name) : base === "basic" && BASIC_VARIABLES.test(name);
    const sensitive = CREDENTIAL.test(name) || redact(value) !== value;
    if (names.includes(name) || (inBase && !sensitive)) taken.push([name, value]);
    else if (inBase) withheld.push(name);
  }
  if (withheld.length > 0) {
    warn(
      `not exported, since they look like credentials: ${withheld.sort().join(", ")}; use --secret, or name them in --export`,
    );
  }
  for (const name of names.filter((each) => !Object.hasOwn(environment, each) && !own.includes(each))) {
    warn(`${name} is not set here, so the job does not get it`);
  }
  return Object.fromEntries(taken.sort(([a], [b]) => (a < b ? -1 : 1)));
}
