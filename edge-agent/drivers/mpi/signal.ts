import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Signal } from "../../../events/names.ts";
import { isRunning, type ProcessId, readProcFile, readStat } from "../../../shared/system/proc.ts";
import { sendSignal } from "../../../shared/system/send-signal.ts";
import type { DriverJob, SignalTargets } from "../driver.ts";
import { readState } from "../state-file.ts";

/**
 * Each of these starts mpirun's shutdown. A second signal makes it exit at once and leave its ranks running.
 */
const ENDING: readonly Signal[] = ["TERM", "INT", "HUP"];
/** These are the only other signals that mpirun passes on. Any other would stop or end mpirun alone. */
const FORWARDED: readonly Signal[] = ["USR1", "USR2", "ABRT", "ALRM", "TSTP", "URG"];
/**
 * mpirun exits at once on a second signal within five seconds, so a signal that may be a repeat waits this
 * long.
 */
const REPEAT_WAIT_MS = 5500;
/** How long mpirun needs to end all its ranks. It gives each of them only a second after TERM. */
const SHUTDOWN_MS = 5000;
const POLL_MS = 50;
const RECORD = "mpi-signalled";

function record(job: DriverJob, state: "sending" | "sent"): void {
  try {
    writeFileSync(join(job.directory, RECORD), state);
  } catch {
    // A full disk must not delay a stop, and the journal has its own record of the signal.
  }
}

async function waitWhile(condition: () => boolean, maxMs: number): Promise<void> {
  const deadline = performance.now() + maxMs;
  while (condition() && performance.now() < deadline) await sleep(POLL_MS);
}

async function endOnce(job: DriverJob, signal: Signal, mpirun: ProcessId, maybeSent: boolean): Promise<void> {
  const state = readState(job, RECORD);
  if (state === "sent") return;
  if (maybeSent || state !== null) await waitWhile(() => isRunning(mpirun), REPEAT_WAIT_MS);
  if (!isRunning(mpirun) || readState(job, RECORD) === "sent") return;
  record(job, "sending");
  sendSignal([mpirun.pid], signal);
  record(job, "sent");
}

/** Whether the process is a rank, or was started by one, going by the variable in which a launcher numbers them. */
function isRank(pid: number, variable: "OMPI_COMM_WORLD_RANK" | "MPI_LOCALRANKID"): boolean {
  try {
    return `\0${readProcFile(pid, "environ")}`.includes(`\0${variable}=`);
  } catch {
    return false;
  }
}

/** A signal that mpirun passes on is sent to mpirun alone, so that no rank on any host gets it twice. */
export async function signalMpi(
  job: DriverJob,
  signal: Signal,
  { mainPid, maybeSent, pids }: SignalTargets,
): Promise<void> {
  if (!ENDING.includes(signal) && !FORWARDED.includes(signal)) return sendSignal(pids, signal);
  // MPICH's launcher dies of most signals, and ends by itself once its ranks have.
  const mpichRanks = pids.filter((pid) => isRank(pid, "MPI_LOCALRANKID"));
  if (mpichRanks.length > 0) return sendSignal(mpichRanks, signal);
  // For a long grace period, ranks get TERM directly. If mpirun is told to wait, it also delays the TERM on
  // other hosts.
  const leadMs = signal === "TERM" ? job.graceMs - SHUTDOWN_MS : 0;
  const ranks =
    leadMs > 0
      ? pids.filter((pid) => isRank(pid, "OMPI_COMM_WORLD_RANK")).flatMap((pid) => readStat(pid) ?? [])
      : [];
  sendSignal(
    ranks.map(({ pid }) => pid),
    signal,
  );
  if (job.command.ref.member !== 0) return;
  const mpirun = mainPid === null ? null : readStat(mainPid);
  if (!mpirun) return ranks.length > 0 ? undefined : sendSignal(pids, signal);
  if (!ENDING.includes(signal)) return sendSignal([mpirun.pid], signal);
  if (ranks.length === 0) return endOnce(job, signal, mpirun, maybeSent);
  // This is not awaited, so that an earlier deadline still sends KILL on time. That KILL also covers a
  // failure here.
  void waitWhile(() => ranks.some(isRunning), leadMs)
    .then(() => endOnce(job, signal, mpirun, maybeSent))
    .catch(() => {});
}
