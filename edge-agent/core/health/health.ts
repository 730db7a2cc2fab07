import * as z from "zod";
import { faultKey, type HostFault, MAX_FAULTS } from "../../../events/health.ts";
import { type JobRef, jobKey, Time } from "../../../events/names.ts";
import { wholeJobOf } from "../../../shared/job-array.ts";
import { isSame } from "../../../shared/plain-data.ts";
import { plural } from "../../../shared/text.ts";
import type { Journal } from "../journal.ts";
import { asReason } from "../member-state.ts";
import type { Cancel, CoreSettings, HostDescription, Ports } from "../ports.ts";
import { type Findings, type Incident, incidentsIn } from "./check.ts";
import { Checks, endsWithin, type FindingsReader } from "./checks.ts";
import { endFaults, FaultList, isOver, raiseFault, withFindings, withoutReturned } from "./faults.ts";
import { Trials } from "./trials.ts";

const ENTRY = "health";

/** What the agent notices in its own work, and not through a check. */
type Problem = "cgroups" | "journal" | "orphan" | "unkillable";
/** With one of these the host cannot keep its promises to a job, so it drains whatever its pool's cap. */
const DISABLING: readonly string[] = ["cgroups", "journal", "orphan"] satisfies Problem[];

const Stage = z.enum(["start", "epilogue"]);
type Stage = z.infer<typeof Stage>;

const HealthState = FaultList.extend({
  /** The latest jobs that have failed in a row at each stage, through the host's own fault. */
  failures: z.partialRecord(Stage, z.array(z.object({ job: z.string(), array: z.string() }))).default({}),
  bootId: z.string().default(""),
  /** When the latest undrain that the agent has obeyed was asked for. */
  undrainedAt: Time.default(0),
});
type HealthState = z.infer<typeof HealthState>;

/** Keeps the faults that take the host or one of its devices out, from when they are found until it returns. */
export class Health implements FindingsReader {
  readonly checks: Checks;
  readonly trials: Trials;
  private state: HealthState;
  private cancelReturn: Cancel | null = null;

  constructor(
    private readonly ports: Pick<Ports, "checks" | "machine" | "clock" | "log">,
    private readonly settings: Pick<
      CoreSettings,
      "healAfterMs" | "maxFailures" | "gangWaitMs" | "arrayTrialMs"
    >,
    private readonly journal: Journal,
    private readonly changed: (hasReturned: boolean) => void,
    private readonly befell: (incidents: Incident[]) => void,
  ) {
    this.checks = new Checks(ports, journal, this);
    this.trials = new Trials(ports.clock, settings.arrayTrialMs);
    const { bootId } = ports.machine;
    const saved = HealthState.safeParse(journal.get(ENTRY)).data ?? HealthState.parse({});
    const isChecked = (name: string) => this.checks.all.some((check) => check.name === name);
    // A problem that is still there is found again before its backoff ends.
    const isEnded = ({ check, until }: HostFault) =>
      !isChecked(check) || (until === "reboot" && saved.bootId !== bootId);
    // The config may have begun to let the host return by itself.
    const faults = saved.faults.map(({ returnsAt, ...fault }) =>
      returnsAt === null && settings.healAfterMs !== null
        ? { ...fault, returnsAt: ports.clock.now() + settings.healAfterMs }
        : { ...fault, ...(returnsAt !== undefined && { returnsAt }) },
    );
    this.state = { ...saved, ...endFaults({ ...saved, faults }, isEnded, this.moment), bootId };
    this.planReturn();
  }

  get faults(): readonly HostFault[] {
    return this.state.faults;
  }

  get undrainedAt(): number {
    return this.state.undrainedAt;
  }

  private get moment() {
    return { now: this.ports.clock.now(), healAfterMs: this.settings.healAfterMs };
  }

  /** The host as it was found, less what is sick. */
  describe(found: HostDescription): HostDescription {
    const { offer } = found;
    const gpus = offer.topology.gpus.map((gpu) => {
      const own = this.faults.filter(({ device }) => device === gpu.uuid);
      return own.length === 0 ? gpu : { ...gpu, unavailable: reasonOf(own) };
    });
    return {
      ...found,
      offer: { ...offer, topology: { ...offer.topology, gpus } },
      warnings: [...this.checks.warnings, ...found.warnings],
      drain: found.drain ?? this.drain(),
      ...(this.faults.length > 0 && { faults: this.faults.slice(0, MAX_FAULTS) }),
    };
  }

  private drain(): HostDescription["drain"] {
    const faults = this.faults.filter(({ device }) => device === undefined);
    if (faults.length === 0) return null;
    const drain = { reason: reasonOf(faults), evict: false };
    if (faults.some(({ check }) => DISABLING.includes(check))) return drain;
    const failed = faults.every(({ check }) => check === "start") ? (this.state.failures.start ?? []) : [];
    const [array, other] = new Set(failed.map((failure) => failure.array));
    return { ...drain, isCapped: true, ...(array !== undefined && other === undefined && { array }) };
  }

  standing(check: string): HostFault[] {
    return this.faults.filter((fault) => fault.check === check && !isOver(fault));
  }

  take(check: string, findings: Findings): void {
    this.update(withFindings(this.state, check, findings, this.moment));
    const incidents = incidentsIn(findings);
    if (incidents.length > 0) this.befell(incidents);
  }

  warningsChanged(): void {
    this.changed(false);
  }

  setProblem(check: Problem, reason: string | null, id = ""): void {
    if (reason !== null)
      this.update(raiseFault(this.state, { check, id, reason, until: "clear" }, this.moment.now));
    else if (this.faults.length > 0)
      this.update(endFaults(this.state, (fault) => fault.check === check && fault.id === id, this.moment));
  }

  checkCgroups(): void {
    this.setProblem("cgroups", this.ports.machine.checkCgroups());
  }

  /**
   * Counts a job's start or epilogue, which failed through the host's fault if there is a reason. Only a success
   * resets the count, so a host that has returned goes out again at its first failure.
   */
  noteOutcome(stage: Stage, ref: JobRef, reason: string | null): void {
    const { maxFailures } = this.settings;
    const { [stage]: earlier, ...others } = this.state.failures;
    if (reason === null) {
      if (earlier) this.update({ failures: others });
      return;
    }
    void this.checks.run("timer");
    const job = jobKey(ref);
    // One job may fail for a reason of its own, however often it is tried.
    if (maxFailures === 0 || earlier?.some((failure) => failure.job === job)) return;
    const array = jobKey({ ...ref, jobId: wholeJobOf(ref.jobId) });
    const inRow = [...(earlier ?? []), { job, array }].slice(-maxFailures);
    const failures = { ...others, [stage]: inRow };
    if (inRow.length < maxFailures) {
      this.update({ failures });
      return;
    }
    const what = stage === "start" ? "could not start" : "had a failed epilogue";
    const text = `${reason}; ${plural(maxFailures, "job")} in a row ${what}`;
    const raised = raiseFault(
      this.state,
      { check: stage, id: "", reason: text, until: "clear" },
      this.moment.now,
    );
    // No check can show that this is over, so its backoff starts at once.
    this.update({ ...endFaults(raised, ({ check }) => check === stage, this.moment), failures });
  }

  /**
   * Runs the checks for a short time. Returns why a gang that has these GPUs must not start here, or null. If a
   * slower check then finds a reason, that goes to `foundLate`.
   */
  async checkBeforeGang(
    gpus: readonly string[],
    foundLate: (reason: string) => void,
  ): Promise<string | null> {
    const runs = this.checks.all.map((check) => this.checks.run("gang", [check]));
    if (runs.length > 0 && !(await endsWithin(this.ports.clock, this.settings.gangWaitMs, Promise.all(runs))))
      for (const run of runs)
        void run.then(() => {
          const reason = this.whyNoGang([]);
          if (reason) foundLate(reason);
        });
    return this.whyNoGang(gpus);
  }

  private whyNoGang(gpus: readonly string[]): string | null {
    const faults = this.faults.filter(
      (fault) => !isOver(fault) && (fault.device === undefined || gpus.includes(fault.device)),
    );
    return faults.length === 0 ? null : reasonOf(faults);
  }

  /** Why a job must not start on these GPUs. It may have been placed before its pool heard of their fault. */
  whyNotOn(gpus: readonly string[]): string | null {
    const fault = this.faults.find((each) => !isOver(each) && gpus.includes(each.device ?? ""));
    return fault ? `${fault.device} was taken out: ${fault.reason}` : null;
  }

  /** Looks for a fault of a device before a member's result is made, and before its devices are handed out again. */
  checkDevices(hasFailed: boolean): Promise<void> {
    const checks = this.checks.all.filter(({ watchesDevices }) => watchesDevices);
    return this.checks.run(hasFailed ? "failure" : "timer", checks);
  }

  /** An operator says that the host is well. Only the faults that are then found again keep it out. */
  async undrain(requestedAt: number): Promise<void> {
    if (requestedAt <= this.undrainedAt) return;
    const faults = this.faults.filter((fault) => fault.until === "clear" && !isOver(fault));
    this.update({ faults, outages: {}, failures: {}, undrainedAt: requestedAt });
    this.checkCgroups();
    await this.checks.run("timer");
    this.update({ faults: this.faults.filter((fault) => !isOver(fault)) });
  }

  private update(change: Partial<HealthState>): void {
    const before = this.state;
    const after = { ...before, ...change };
    if (isSame(after, before)) return;
    this.state = after;
    this.journal.put(ENTRY, after);
    if (isSame(after.faults, before.faults)) return;
    const lacking = (a: HealthState, b: HealthState) =>
      a.faults.filter((fault) => !b.faults.some((other) => faultKey(other) === faultKey(fault)));
    for (const { reason, device } of lacking(after, before))
      this.ports.log.warn({ reason, device }, device ? "taking a device out" : "draining the host");
    const returned = lacking(before, after);
    for (const { reason, device } of returned) this.ports.log.info({ reason, device }, "a fault is over");
    this.planReturn();
    this.changed(returned.length > 0);
  }

  private planReturn(): void {
    const { clock } = this.ports;
    this.cancelReturn?.();
    const at = Math.min(...this.faults.map(({ returnsAt }) => returnsAt ?? Infinity));
    if (at === Infinity) return;
    this.cancelReturn = clock.after(Math.max(0, at - clock.now()), async () => {
      await this.checks.run("timer");
      this.update(withoutReturned(this.state, clock.now()));
      this.planReturn();
    });
  }
}

/** Faults that are over are named only if there is no other. */
function reasonOf(faults: readonly HostFault[]): string {
  const standing = faults.filter((fault) => !isOver(fault));
  return asReason((standing.length > 0 ? standing : faults).map(({ reason }) => reason).join("; "));
}
