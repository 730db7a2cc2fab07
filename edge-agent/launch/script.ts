import { posix } from "node:path";
import { tool } from "./tools.ts";

export interface ScriptPlan {
  directory: string;
  env: Record<string, string>;
  steps: readonly (readonly string[])[];
  /** The cgroup's file that counts kills for memory, if one of those is to end the chain of steps. */
  oomCounter?: string | null;
  /** The file that is the job's stdin. */
  input?: string | undefined;
  /** A command that is given the shell's pid, and prints the path of a pipe to take as stdin. */
  stdinFrom?: readonly string[];
}

/** dash or bash refuses to export these names, or changes its own behaviour because of them. */
const SHELL_OWNED = /^(IFS|OPTIND|PPID|E?UID|SHELLOPTS|BASHOPTS|BASH_VERSINFO|RANDOM|SECONDS|LINENO|GROUPS)$/;
/** These describe the submitter's shell, not the job's. */
const STALE = new Set(["PWD", "OLDPWD", "_"]);

export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** Whether a shell can export this name. Any other variable has to be `carried`. */
export function isShellVariable(name: string): boolean {
  return /^[A-Za-z_]\w*$/.test(name) && !SHELL_OWNED.test(name);
}

export function exportLines(env: Record<string, string>): string[] {
  return Object.entries(env)
    .filter(([name]) => isShellVariable(name) && !STALE.has(name))
    .map(([name, value]) => `export ${name}=${shellQuote(value)}`);
}

/**
 * Gets variables past a shell that cannot export them, such as bash functions, with no value in an argument list.
 * Each travels as `NAME=VALUE` inside a carrier, a variable whose name starts with `prefix`. `unpacking` gives
 * the command that turns the carriers back into the variables and then runs `argv`.
 */
export function carried(env: Record<string, string>, prefix: string) {
  const carriers = Object.fromEntries(
    Object.entries(env)
      .filter(([name]) => !isShellVariable(name))
      .map(([name, value], index) => [`${prefix}${index}`, `${name}=${value}`]),
  );
  const names = Object.keys(carriers);
  // env expands the carriers before it unsets them, and does not split what they hold.
  const words = [...names.map((name) => `-u${name}`), "--", ...names.map((name) => `\${${name}}`)];
  const unpacking = (argv: readonly string[]): string[] => {
    // env takes a program with "=" in its name for a variable, and bash's exec takes one that starts with "-"
    // for an option. `nice -n 0` runs either as it is.
    const isOdd = argv[0]?.startsWith("-") || (names.length > 0 && argv[0]?.includes("="));
    return [
      ...(names.length > 0 ? [tool("env"), "-S", words.join(" ")] : []),
      ...(isOdd ? [tool("nice"), "-n", "0", "--"] : []),
      ...argv,
    ];
  };
  return { carriers, unpacking };
}

function execLine(argv: readonly string[], env: Record<string, string>): string {
  const { carriers, unpacking } = carried(env, "BERTH_CARRY_");
  return [...exportLines(carriers), `exec ${unpacking(argv).map(shellQuote).join(" ")}`].join("; ");
}

/**
 * Wraps the lines in braces. A shell reads the whole group before running it, so a script that is cut short
 * does nothing.
 */
function asOneGroup(lines: readonly string[]): string {
  return `{\nexec </dev/null\n${lines.join("\n")}\nexit\n}\n`;
}

export function commandScript(argv: readonly string[], env: Record<string, string>): string {
  return asOneGroup([...exportLines(env), execLine(argv, env)]);
}

/**
 * Checks that the program exists. `command -v` cannot be used, because it also finds the shell's builtins.
 */
function programCheck(program: string, searchPath: string): string {
  const candidates = program.includes("/")
    ? [program]
    : searchPath.split(":").map((part) => `${part || "."}/${program}`);
  return `berth_find ${candidates.map(shellQuote).join(" ")}`;
}

const FUNCTIONS = `berth_fail() { berth_explain "$1"; echo "@failed $1" >&4; exit 125; }
berth_find() {
  berth_fault=missing
  while [ $# -gt 0 ]; do
    [ -f "$1" ] && [ -x "$1" ] && { unset berth_fault; return; }
    [ -e "$1" ] && berth_fault=unrunnable
    shift
  done
  berth_fail $berth_fault
}`;

/** A batch script's user looks for the cause in its output file, since Slurm's and PBS's commands show none. */
function explainFunction({ env, directory, input, steps }: ScriptPlan): string {
  if (!env.SLURM_SUBMIT_HOST && !env.PBS_O_HOST) return "berth_explain() { :; }";
  const say = (text: string) => `printf '%s\\n' ${shellQuote(`berth: the job did not start: ${text}`)} >&5`;
  return `berth_explain() {
  case $1 in
    *directory) ${say(`cannot enter the directory ${directory}`)} ;;
    input) ${say(`cannot read its stdin from ${input}`)} ;;
    *) ${say(`cannot run ${steps[0]?.[0]}`)} ;;
  esac
}`;
}

/**
 * Makes the TMPDIR that the job brought along, as its user. A path from another machine may be impossible on
 * this one, and then the job gets its own directory instead.
 */
function temporaryDirectoryLines({ TMPDIR, BERTH_TMPDIR }: ScriptPlan["env"]): string[] {
  if (!TMPDIR || !BERTH_TMPDIR || TMPDIR === BERTH_TMPDIR) return [];
  const note = `printf 'berth: cannot make the TMPDIR %s, so the job has %s instead\\n' "$TMPDIR" "$BERTH_TMPDIR" >&5`;
  return [`[ -d "$TMPDIR" ] || ${tool("mkdir")} -p -- "$TMPDIR" 2>&5 || { ${note}; TMPDIR=$BERTH_TMPDIR; }`];
}

/** The command says itself why it has failed. */
function stdinLines({ stdinFrom }: ScriptPlan): string[] {
  if (!stdinFrom) return [];
  const command = `exec ${stdinFrom.map(shellQuote).join(" ")} $$ 4>&-`;
  return [`berth_stdin=$(${command}) && [ "$berth_stdin" ] || exit 1`, 'exec <"$berth_stdin"'];
}

/**
 * A step may exit 0 though a program in its pipe was killed, and the next would then work on cut data. Cgroup v1
 * counts a kill only in the victim's own cgroup, which for a container may be one beneath the job's.
 */
export function oomCheck(counter: string): string {
  const [cgroup, name] = [posix.dirname(counter), posix.basename(counter)].map(shellQuote);
  const check = 'while read -r key count; do case $key$count in oom_kill[1-9]*) exit 1; esac; done <"$file"';
  return `(for file in ${cgroup}/${name} ${cgroup}/*/${name}; do [ -r "$file" ] && ${check}; done; :) || exit 137`;
}

/** A trap runs only after the current step ends. That step gets the signal too, and decides what it means. */
export const CHAIN_TRAPS = ["trap : HUP INT QUIT ABRT USR1 USR2 ALRM XCPU", "trap 'exit 143' TERM"];

function stepLines({ steps, env, oomCounter }: ScriptPlan): string[] {
  const [only] = steps;
  if (only && steps.length === 1) return [`${execLine(only, env)} 4>&-`];
  return [
    ...CHAIN_TRAPS,
    ...steps.flatMap((step, index) => [
      ...(index > 0 && oomCounter ? [oomCheck(oomCounter)] : []),
      `echo "@step ${index + 1}" >&4; (${execLine(step, env)}) 4>&- || exit`,
    ]),
  ];
}

/**
 * The script that a shell runs once it is the user and inside the cgroup. It comes on stdin, so variables
 * reach neither the disk nor an argument list. Descriptor 3 tells the agent of the start, 4 is the launch
 * record, and 5 is the job's stderr.
 */
export function launchScript(plan: ScriptPlan): string {
  const { env, steps } = plan;
  const directory = shellQuote(plan.directory);
  return asOneGroup([
    explainFunction(plan),
    FUNCTIONS,
    `cd ${directory} || { [ -d ${directory} ] && berth_fail closed-directory; berth_fail no-directory; }`,
    "unset OLDPWD",
    programCheck(steps[0]?.[0] ?? "", env.PATH ?? ""),
    // A plain `exec` would end the shell if it failed.
    ...(plan.input ? [`command exec <${shellQuote(plan.input)} || berth_fail input`] : []),
    ...exportLines(env),
    ...("SLURM_PROCID" in env ? ["export SLURM_TASK_PID=$$"] : []),
    ...temporaryDirectoryLines(env),
    'echo "@started $$" >&4 || exit 125',
    // If the agent has died, this write raises SIGPIPE, which must not end the job.
    "trap : PIPE; echo >&3 2>/dev/null; trap - PIPE",
    "exec 2>&5 3>&- 5>&-",
    ...stdinLines(plan),
    ...stepLines(plan),
  ]);
}
