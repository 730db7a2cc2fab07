import { tool } from "./tools.ts";

/** Where a stream goes in place of the job directory's file. */
export interface Redirect {
  path: string;
  append: boolean;
}

export interface ScriptPlan {
  directory: string;
  stdout: Redirect | null;
  stderr: Redirect | "stdout" | null;
  env: Record<string, string>;
  steps: readonly (readonly string[])[];
}

/** Names that dash or bash would refuse, or act on. */
const SHELL_OWNED = /^(IFS|OPTIND|PPID|E?UID|SHELLOPTS|BASHOPTS|BASH_VERSINFO|RANDOM|SECONDS|LINENO|GROUPS)$/;
/** These describe the submitter's shell, not the job's. */
const STALE = new Set(["PWD", "OLDPWD", "_"]);

export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** Any other variable has to be set through the arguments of `env`. */
export function isShellVariable(name: string): boolean {
  return /^[A-Za-z_]\w*$/.test(name) && !SHELL_OWNED.test(name);
}

export function exportLines(env: Record<string, string>): string[] {
  return Object.entries(env)
    .filter(([name]) => isShellVariable(name) && !STALE.has(name))
    .map(([name, value]) => `export ${name}=${shellQuote(value)}`);
}

function execLine(argv: readonly string[], env: Record<string, string>): string {
  const others = Object.entries(env).flatMap(([name, value]) =>
    isShellVariable(name) ? [] : `${name}=${value}`,
  );
  // env would take a program with "=" in its name for a variable, and bash's exec one with "-" for an option.
  const isOdd = argv[0]?.startsWith("-") || (others.length > 0 && argv[0]?.includes("="));
  const words = [
    ...(others.length > 0 ? [tool("env"), "--", ...others] : []),
    ...(isOdd ? [tool("nice"), "-n", "0", "--"] : []),
    ...argv,
  ];
  return `exec ${words.map(shellQuote).join(" ")}`;
}

/** One group, which a shell reads whole before it runs any of it. A script cut short does nothing. */
function whole(lines: readonly string[]): string {
  return `{\nexec </dev/null\n${lines.join("\n")}\nexit\n}\n`;
}

export function commandScript(argv: readonly string[], env: Record<string, string>): string {
  return whole([...exportLines(env), execLine(argv, env)]);
}

/** `command -v` would not do: it also finds the shell's builtins. */
function programCheck(program: string, searchPath: string): string {
  const places = program.includes("/")
    ? [program]
    : searchPath.split(":").map((part) => `${part || "."}/${program}`);
  return `berth_find ${places.map(shellQuote).join(" ")}`;
}

const FUNCTIONS = `berth_fail() { echo "@failed $1" >&4; exit 125; }
berth_find() {
  berth_fault=missing
  while [ $# -gt 0 ]; do
    [ -f "$1" ] && [ -x "$1" ] && { unset berth_fault; return; }
    [ -e "$1" ] && berth_fault=unrunnable
    shift
  done
  berth_fail $berth_fault
}`;

function redirectLines(descriptor: number, name: string, { path, append }: Redirect): string[] {
  const file = shellQuote(path);
  // Opened for appending even after it is emptied, so that writers who share it do not overwrite each other.
  return [`true ${append ? ">>" : ">"}${file} || berth_fail ${name}`, `exec ${descriptor}>>${file}`];
}

function stepLines({ steps, env }: ScriptPlan): string[] {
  const [only] = steps;
  if (only && steps.length === 1) return [`${execLine(only, env)} 4>&-`];
  return [
    // A trap waits for the step in hand, which got the signal too and decides what it means.
    "trap : HUP INT QUIT ABRT USR1 USR2 ALRM XCPU",
    "trap 'exit 143' TERM",
    ...steps.map((step, index) => `echo "@step ${index + 1}" >&4; (${execLine(step, env)}) 4>&- || exit`),
  ];
}

/**
 * What a shell runs once it is the user, inside the cgroup. It comes on stdin, so variables touch neither the
 * disk nor an argument list. Descriptor 3 tells the agent, 4 is the launch record, and 5 is the job's stderr.
 */
export function launchScript(plan: ScriptPlan): string {
  const { stdout, stderr, env, steps } = plan;
  const directory = shellQuote(plan.directory);
  return whole([
    FUNCTIONS,
    `cd ${directory} || { [ -d ${directory} ] && berth_fail closed-directory; berth_fail no-directory; }`,
    "unset OLDPWD",
    ...(stdout ? redirectLines(1, "stdout", stdout) : []),
    ...(stderr === "stdout" ? ["exec 5>&1"] : stderr ? redirectLines(5, "stderr", stderr) : []),
    programCheck(steps[0]?.[0] ?? "", env.PATH ?? ""),
    ...exportLines(env),
    'echo "@started $$" >&4 || exit 125',
    // The agent may be gone.
    "trap : PIPE; echo >&3 2>/dev/null; trap - PIPE",
    "exec 2>&5 3>&- 5>&-",
    ...stepLines(plan),
  ]);
}
