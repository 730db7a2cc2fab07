import { InputError } from "../../shared/input-error.ts";
import { LIMITS } from "../../shared/limits.ts";
import { sum } from "../../shared/lists.ts";
import { printable, quoted } from "../../shared/text.ts";
import { formatSize } from "../../shared/units.ts";
import type { Export, JobDraft } from "./draft.ts";
import { parsePair } from "./values.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

/** The variables that go along with an `--export` list: search paths for programs and libraries, and the locale. */
const BASIC_VARIABLES =
  /^(PATH|LD_LIBRARY_PATH|PYTHONPATH|VIRTUAL_ENV|CONDA_PREFIX|CONDA_DEFAULT_ENV|JAVA_HOME|CUDA_HOME|MODULEPATH|LANG|LANGUAGE|LC_[A-Z]+|TZ)$/;

/** These describe the submitter's login session or machine, and would be wrong in the job. */
const SESSION_VARIABLES = [
  /^(_|HOME|USER|LOGNAME|SHELL|MAIL|HOSTNAME|PWD|OLDPWD|SHLVL|SUDO_(USER|UID|GID|HOME|COMMAND))$/,
  /^(TERM|TMUX(_PANE)?|STY|GPG_TTY|(WAYLAND_)?DISPLAY|XAUTHORITY|WINDOWID)$/,
  /^(SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY)|DBUS_SESSION_.*|XDG_(SESSION_.*|RUNTIME_DIR|SEAT|VTNR))$/,
  /^(INVOCATION_ID|JOURNAL_STREAM|NOTIFY_SOCKET|SYSTEMD_EXEC_PID)$/,
  /^((CUDA|NVIDIA|ROCR|HIP)_VISIBLE_DEVICES|OFFLOAD_DEVICES)$/,
];

/** What Berth, Slurm, PBS or mpirun tells a job about itself. The exceptions are settings of their commands. */
const JOB_VARIABLES =
  /^(BERTH_(?!(HOME|TENANT|DEBUG)$)|SLURMD?_(?!(CONF|TIME_FORMAT)$)|PBS_(?!DPREFIX$)|GPU_DEVICE_ORDINAL$|PMIX?_|OMPI_(COMM_|MCA_(ess|orte|plm|pmix)(_|$))|NCPUS$)/;

/** The keys with which the submitter reaches AWS, and so the cluster. */
const OWN_KEYS =
  /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|(SESSION|SECURITY)_TOKEN|CREDENTIAL_EXPIRATION|CONTAINER_(AUTHORIZATION|CREDENTIALS)_.*|BEARER_TOKEN_.*)$/;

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

/** Whether a variable belongs to the submitter's login session, or to the job from which this one is submitted. */
function staysBehind(name: string, environment: Environment): boolean {
  if (SESSION_VARIABLES.some((pattern) => pattern.test(name))) return true;
  const { BERTH_JOB_ID, SLURM_JOB_ID, PBS_JOBID, BERTH_TMPDIR, TMPDIR } = environment;
  // A job's own temporary directory is removed when that job ends.
  if (name === "TMPDIR") return BERTH_TMPDIR !== undefined && `${TMPDIR}/`.startsWith(`${BERTH_TMPDIR}/`);
  return (BERTH_JOB_ID ?? SLURM_JOB_ID ?? PBS_JOBID) !== undefined && JOB_VARIABLES.test(name);
}

/**
 * The submitter's variables that go with a job, and the names of the keys that were kept back. `own` are the
 * names that the job sets for itself.
 */
export function exported(
  { base, names }: Required<Pick<Export, "base" | "names">>,
  { environment, notUtf8 = [] }: { environment: Environment; notUtf8?: readonly string[] },
  own: readonly string[],
  warn: (message: string) => void,
): { variables: Record<string, string>; withheldKeys: string[] } {
  const taken: [string, string][] = [];
  const withheldKeys: string[] = [];
  for (const [name, value] of Object.entries(environment)) {
    if (value === undefined || own.includes(name)) continue;
    const inBase =
      base === "all" ? !staysBehind(name, environment) : base === "basic" && BASIC_VARIABLES.test(name);
    const isWanted = names.includes(name) || (inBase && !OWN_KEYS.test(name));
    if (isWanted && name === "__proto__")
      warn(`${name} may not be a variable's name, so the job does not get it`);
    else if (isWanted) taken.push([name, value]);
    else if (inBase) withheldKeys.push(name);
  }
  const unsound = taken.find(([name]) => notUtf8.includes(name))?.[0];
  if (unsound !== undefined) {
    throw new InputError(
      `the variable ${printable(unsound)} is not valid UTF-8, so it would reach the job changed; unset it, set it in the job's script, or choose the job's variables with --export`,
    );
  }
  for (const name of names.filter((each) => !Object.hasOwn(environment, each) && !own.includes(each))) {
    warn(`${name} is not set here, so the job does not get it`);
  }
  return {
    variables: Object.fromEntries(taken.sort(([a], [b]) => (a < b ? -1 : 1))),
    withheldKeys: withheldKeys.sort(),
  };
}

/** Advice for a job that is too large, if its variables make up much of it. */
export function largeEnvironmentAdvice(env: Record<string, string>): string[] {
  const sizes = Object.entries(env).map(([name, value]) => ({
    name,
    bytes: Buffer.byteLength(name + value),
  }));
  const total = sum(sizes, ({ bytes }) => bytes);
  if (total < LIMITS.jobBytes / 4) return [];
  const largest = sizes
    .sort((a, b) => b.bytes - a.bytes)
    .slice(0, 3)
    .map(({ name, bytes }) => `${printable(name)} (${formatSize(bytes)})`);
  return [
    `its variables take ${formatSize(total)}, and the largest are ${largest.join(", ")}`,
    "unset those that it does not need, or submit with --export NONE and load modules or environments in the job's script",
  ];
}
