import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Signal } from "../../../events/names.ts";
import { isRunning, readStat } from "../../proc.ts";
import type { DriverJob, SignalTargets } from "../driver.ts";
import { sendSignal } from "../send-signal.ts";
import { readState } from "../state-file.ts";

/** Each of these starts mpirun's shutdown, and a second of any makes it exit without its ranks. */
const ENDING: readonly Signal[] = ["TERM", "INT", "HUP"];
/** mpirun passes on no others: they would stop or end it alone. */
const FORWARDED: readonly Signal[] = ["USR1", "USR2", "ABRT", "ALRM", "TSTP", "URG"];
/** Longer than the five seconds in which mpirun takes a second signal as an order to leave at once. */
const DOUBT_MS = 5500;
const POLL_MS = 50;
const RECORD = "mpi-signalled";

function record(job: DriverJob, state: "sending" | "sent"): void {
  try {
    writeFileSync(join(job.directory, RECORD), state);
  } catch {
    // A full disk must not hold back a stop, which the journal has its own record of.
  }
}

async function endOnce(job: DriverJob, signal: Signal, mainPid: number, maybeSent: boolean): Promise<void> {
  const mpirun = readStat(mainPid);
  const state = readState(job, RECORD);
  if (!mpirun || state === "sent") return;
  if (maybeSent || state !== null) {
    const deadline = performance.now() + DOUBT_MS;
    while (isRunning(mpirun) && performance.now() < deadline) await sleep(POLL_MS);
    if (!isRunning(mpirun) || readState(job, RECORD) === "sent") return;
  }
  record(job, "sending");
  sendSignal([mainPid], signal);
  record(job, "sent");
}

/** mpirun speaks for the whole job, so what it passes on goes to it alone, and to no other member. */
export async function signalMpi(
  job: DriverJob,
  signal: Signal,
  { mainPid, maybeSent, pids }: SignalTargets,
): Promise<void> {
  if (!ENDING.includes(signal) && !FORWARDED.includes(signal)) return sendSignal(pids, signal);
  if (job.command.ref.member !== 0) return;
  if (mainPid === null) return sendSignal(pids, signal);
  if (ENDING.includes(signal)) return endOnce(job, signal, mainPid, maybeSent);
  sendSignal([mainPid], signal);
}
