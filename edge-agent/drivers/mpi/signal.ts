import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Signal } from "../../../events/names.ts";
import { isRunning, type ProcessId, readProcFile, readStat } from "../../../shared/system/proc.ts";
import type { DriverJob, SignalTargets } from "../driver.ts";
import { sendSignal } from "../send-signal.ts";
import { readState } from "../state-file.ts";

/** Each of these starts mpirun's shutdown, and a second of any makes it exit without its ranks. */
const ENDING: readonly Signal[] = ["TERM", "INT", "HUP"];
/** mpirun passes on no others: they would stop or end it alone. */
const FORWARDED: readonly Signal[] = ["USR1", "USR2", "ABRT", "ALRM", "TSTP", "URG"];
/** Longer than the five seconds in which mpirun takes a second signal as an order to leave at once. */
const DOUBT_MS = 5500;
/** What mpirun needs to end all its ranks. It gives each only a second after TERM. */
const SHUTDOWN_MS = 5000;
const POLL_MS = 50;
const RECORD = "mpi-signalled";

function record(job: DriverJob, state: "sending" | "sent"): void {
  try {
    writeFileSync(join(job.directory, RECORD), state);
  } catch {
    // A full disk must not hold back a stop, which the journal has its own record of.
  }
}

async function waitWhile(condition: () => boolean, mostMs: number): Promise<void> {
  const deadline = performance.now() + mostMs;
  while (condition() && performance.now() < deadline) await sleep(POLL_MS);
}

async function endOnce(job: DriverJob, signal: Signal, mpirun: ProcessId, maybeSent: boolean): Promise<void> {
  const state = readState(job, RECORD);
  if (state === "sent") return;
  if (maybeSent || state !== null) await waitWhile(() => isRunning(mpirun), DOUBT_MS);
  if (!isRunning(mpirun) || readState(job, RECORD) === "sent") return;
  record(job, "sending");
  sendSignal([mpirun.pid], signal);
  record(job, "sent");
}

/** A rank, or something that one started. */
function isRank(pid: number): boolean {
  try {
    return /(^|\0)OMPI_COMM_WORLD_RANK=/.test(readProcFile(pid, "environ") ?? "");
  } catch {
    return false;
  }
}

/** mpirun speaks for the whole job, so what it passes on goes to it alone, and to no other member. */
export async function signalMpi(
  job: DriverJob,
  signal: Signal,
  { mainPid, maybeSent, pids }: SignalTargets,
): Promise<void> {
  if (!ENDING.includes(signal) && !FORWARDED.includes(signal)) return sendSignal(pids, signal);
  // mpirun cannot give ranks a long grace period: told to wait, it also holds back the other hosts' TERM.
  const leadMs = signal === "TERM" ? (job.command.spec.graceMs ?? 0) - SHUTDOWN_MS : 0;
  const ranks = leadMs > 0 ? pids.filter(isRank).flatMap((pid) => readStat(pid) ?? []) : [];
  sendSignal(
    ranks.map(({ pid }) => pid),
    signal,
  );
  if (job.command.ref.member !== 0) return;
  const mpirun = mainPid === null ? null : readStat(mainPid);
  if (!mpirun) return ranks.length > 0 ? undefined : sendSignal(pids, signal);
  if (!ENDING.includes(signal)) return sendSignal([mpirun.pid], signal);
  if (ranks.length === 0) return endOnce(job, signal, mpirun, maybeSent);
  // Not awaited, so that a shorter deadline still kills on time. That KILL also covers a failure here.
  void waitWhile(() => ranks.some(isRunning), leadMs)
    .then(() => endOnce(job, signal, mpirun, maybeSent))
    .catch(() => {});
}
