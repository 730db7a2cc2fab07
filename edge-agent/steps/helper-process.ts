import { spawn } from "node:child_process";
import { closeSync, openSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import * as z from "zod";
import type { HelperOrder } from "../../events/step-helper.ts";
import { shortSocketPath } from "../../shared/system/agent-socket.ts";
import { atMost } from "../../shared/system/at-most.ts";
import { SYSTEM_PATH } from "../../shared/system/find-program.ts";
import { isRunning, readStat } from "../../shared/system/proc.ts";
import { sendSignal } from "../../shared/system/send-signal.ts";
import { HELPER_SOCKET } from "../../shared/system/step-front-end.ts";
import { KiB, MINUTE_MS, SECOND_MS } from "../../shared/units.ts";
import { pollUntil } from "../cgroups/freezer.ts";
import { removeFile } from "../machine/job-directory.ts";
import type { LinuxMember } from "../machine/linux-member.ts";
import { helperSetupOf } from "./helper-setup.ts";

/** The helper leaves by itself soon after the member's processes have gone. */
const LEAVE_MS = 5 * SECOND_MS;
const MAX_ANSWER_BYTES = 16 * KiB;
/** Every member that runs a step has a helper, so its memory matters more than its speed. */
const SMALL_HEAP = ["--max-semi-space-size=1", "--optimize-for-size", "--single-threaded-gc"];

const Answer = z.string().nullable();
const fileOf = ({ directory }: LinuxMember, name: string) => `${directory.path}/${name}`;
const socketOf = ({ directory }: LinuxMember) => `${directory.reachable}/${HELPER_SOCKET}`;

function runningHelper(member: LinuxMember): number | null {
  try {
    const [pid = "", startTicks, bootId] = readFileSync(fileOf(member, "steps.pid"), "utf8").split(" ");
    const id = { pid: Number(pid), startTicks: Number(startTicks) };
    return bootId === member.context.bootId && isRunning(id) ? id.pid : null;
  } catch {
    return null;
  }
}

/** Resolves once the helper listens. It starts as the agent's user, so the job's need not be able to read its code. */
export async function startHelper(member: LinuxMember): Promise<void> {
  const { context, directory } = member;
  const setup = await helperSetupOf(member);
  // Two helpers would give the same CPUs to two steps.
  const earlier = runningHelper(member);
  if (earlier) sendSignal([earlier], "KILL");
  const bundle = join(dirname(realpathSync(process.argv[1] ?? ".")), "berth-steps.cjs");
  const logFile = fileOf(member, "steps.log");
  const files = [openSync(logFile, "a", 0o600), openSync(directory.stepRecords, "a+", 0o600)];
  const child = spawn(process.execPath, [...SMALL_HEAP, bundle, member.key], {
    argv0: "berth-step-helper",
    cwd: directory.reachable,
    detached: true,
    // A file that is slow to open or write holds up one of these threads.
    env: { PATH: SYSTEM_PATH, UV_THREADPOOL_SIZE: "16" },
    stdio: ["pipe", "pipe", ...files],
  });
  for (const file of files) closeSync(file);
  const ready = new Promise<boolean>((resolve, reject) => {
    child.stdout?.once("data", () => resolve(true));
    child.once("close", () => resolve(false)).once("error", reject);
  });
  try {
    if (child.pid !== undefined) {
      for (const file of context.cgroups.tree?.launcherProcsFiles ?? [])
        writeFileSync(file, String(child.pid));
      const identity = `${child.pid} ${readStat(child.pid)?.startTicks} ${context.bootId}`;
      writeFileSync(fileOf(member, "steps.pid"), identity, { mode: 0o600 });
    }
    // The setup has the job's secrets, so it goes in no file and no argument.
    child.stdin?.on("error", () => {}).end(JSON.stringify(setup));
    if (!(await atMost(MINUTE_MS, ready)))
      throw new Error(`the job's step helper did not start; see ${logFile}`);
  } catch (error) {
    child.kill("SIGKILL");
    throw error;
  } finally {
    child.stdout?.destroy();
  }
}

/** Resolves with the helper's refusal, with null if it has none, or with undefined if no helper is there. */
export function askHelper(member: LinuxMember, order: HelperOrder, timeoutMs: number) {
  const address = shortSocketPath(socketOf(member));
  const socket = connect(address.path);
  socket.on("data", () => socket.bytesRead > MAX_ANSWER_BYTES && socket.destroy());
  socket.write(`${JSON.stringify(order)}\n`);
  const answer = text(socket).then((line) => ({ refusal: Answer.parse(JSON.parse(line)) }));
  return atMost(timeoutMs, answer)
    .then((answered) => (answered ? answered.refusal : "the job's step helper does not answer"))
    .catch(() => undefined)
    .finally(() => {
      socket.destroy();
      address.release();
    });
}

/** Call it once the member's processes have gone. */
export async function endHelper(member: LinuxMember): Promise<void> {
  await pollUntil(() => runningHelper(member) === null, LEAVE_MS);
  const stuck = runningHelper(member);
  if (stuck) sendSignal([stuck], "KILL");
  removeFile(socketOf(member));
}
