import { readFileSync } from "node:fs";
import { stat } from "node:fs/promises";
import { userInfo } from "node:os";
import { quoted } from "../../shared/text.ts";
import { MINUTE_MS, SECOND_MS } from "../../shared/units.ts";
import { StartFailure, type ToolResult, type UnixUser } from "../drivers/driver.ts";
import { commandScript } from "./script.ts";
import { findTool, runTool, type ToolOptions, tool } from "./tools.ts";

export const USER_PATH = "/usr/local/bin:/usr/bin:/bin";
const NO_SUCH_KEY = 2;

export const ownUid = process.geteuid?.() ?? 0;

async function passwdLines(name: string): Promise<string> {
  const getent = findTool("getent");
  if (getent === null) return readFileSync("/etc/passwd", "utf8");
  const { exitCode, stdout, stderr } = await runTool([getent, "passwd", name], { timeoutMs: 20 * SECOND_MS });
  if (exitCode === 0 || exitCode === NO_SUCH_KEY) return stdout;
  throw new StartFailure("host", `cannot look up user ${name}: ${stderr.trim() || "getent did not answer"}`);
}

function ownUnixUser(): UnixUser | null {
  try {
    const { username, uid, gid, homedir, shell } = userInfo();
    return { name: username, uid, gid, home: homedir, shell: shell || "/bin/sh" };
  } catch {
    return null;
  }
}

async function lookUp(name: string): Promise<UnixUser> {
  const own = ownUnixUser();
  if (own?.name === name) return own;
  // getent also accepts a uid, which would bypass a list of allowed names, so the name must match.
  const entry = (await passwdLines(name))
    .split("\n")
    .map((line) => line.split(":"))
    .find(([entryName]) => entryName === name);
  if (!entry) throw new StartFailure("user", `there is no user ${quoted(name)} on this host`);
  const [, , uid, gid, , home, shell] = entry;
  return { name, uid: Number(uid), gid: Number(gid), home: home || "/", shell: shell || "/bin/sh" };
}

export interface KnownUser {
  unixUser: UnixUser;
  /** The home directory, or `/` for a user who has none. */
  startDirectory: string;
}

const recent = new Map<string, Promise<KnownUser>>();

/** Answers are kept for a minute, since a directory service can take longer than a short job. */
export function findUnixUser(name: string): Promise<KnownUser> {
  const kept = recent.get(name);
  if (kept) return kept;
  const answer = lookUp(name).then(async (unixUser) => ({
    unixUser,
    startDirectory: await stat(unixUser.home).then(
      () => unixUser.home,
      () => "/",
    ),
  }));
  recent.set(name, answer);
  answer.then(
    () => setTimeout(() => recent.delete(name), MINUTE_MS).unref(),
    () => recent.delete(name),
  );
  return answer;
}

/** The words to put before a command so that it runs as this user, with the user's groups. */
export function becomeUser({ uid, gid }: UnixUser): string[] {
  return uid === ownUid ? [] : [tool("setpriv"), `--reuid=${uid}`, `--regid=${gid}`, "--init-groups"];
}

export function loginEnvironment({ name, home, shell }: UnixUser): Record<string, string> {
  return { HOME: home, USER: name, LOGNAME: name, SHELL: shell, PATH: USER_PATH };
}

/** The environment is sent on stdin, so that it cannot affect a process that is still root. */
export function runAsUser(
  unixUser: UnixUser,
  argv: readonly string[],
  { env, ...options }: Omit<ToolOptions, "input">,
): Promise<ToolResult> {
  const input = commandScript(argv, { ...loginEnvironment(unixUser), ...env });
  return runTool([...becomeUser(unixUser), "/bin/sh", "-s"], { ...options, input });
}
