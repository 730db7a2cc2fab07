import { setImmediate } from "node:timers/promises";
import { Report } from "../../events/reports.ts";
import { createHandlers } from "../../functions/handlers.ts";
import { ControlPlane } from "../support/control-plane.ts";
import { importFromRelease } from "../support/release.ts";

const isWrite = (service, first, second) =>
  ["swap", "send", "publish"].includes(service) || (service === "write" && first.length + second.length > 0);

/** The release counted a cancelled array's unstarted tasks as waiting until its last running task had stopped. */
function withWaitingCancelled({ waiting, ended, ...counts }) {
  const cancelled = waiting > 0 && { CANCELLED: (ended.CANCELLED ?? 0) + waiting };
  return { ...counts, waiting: 0, ended: { ...ended, ...cancelled } };
}

/**
 * Extends the release's own test plane, so clients, agents and subscribers stay on the release throughout: each
 * command and event must parse with the release's schemas. Only the handlers are replaced.
 */
export async function defineUpgradingPlane() {
  const { BurstingPlane } = await importFromRelease("test/functions/burst/bursting-plane.ts");
  const { Report: ReleaseReport } = await importFromRelease("events/reports.ts");

  return class UpgradingPlane extends BurstingPlane {
    /** The current code's view of the table; null until the upgrade. */
    current = null;

    static async open(hosts) {
      const plane = new UpgradingPlane();
      const prepared = await BurstingPlane.bursting({ idle: "1m" }, hosts);
      for (const row of prepared.table.rows()) plane.table.store(row);
      return Object.assign(plane, { ids: prepared.ids, heard: prepared.heard });
    }

    /**
     * Asks `isTime` before each call of a handler and each write within one, and upgrades when it first says yes.
     * A handler that is cut off writes nothing more, and its event is delivered again, as Lambda would.
     */
    upgradeWhen(isTime) {
      const release = this.handlers;
      const call = (name) => async (event, context) => {
        if (!this.current && isTime()) await this.upgrade();
        if (this.current) return this.handlers[name](event, context);

        let cutOff = false;
        const errorsBefore = this.errors.length;
        this.before = async (...use) => {
          cutOff ||= isWrite(...use) && isTime();
          if (cutOff) throw new Error("the function is being replaced");
        };
        const [outcome] = await Promise.allSettled([release[name](event, context)]);
        if (!cutOff && outcome.status === "rejected") throw outcome.reason;
        if (!cutOff) return outcome.value;

        await setImmediate();
        this.errors.length = errorsBefore;
        await this.upgrade();
        const result = await this.handlers[name](event, context);
        // What the release had stored and not yet sent is the tick's to send.
        await this.pass(1);
        return result;
      };
      this.handlers = Object.fromEntries(Object.keys(release).map((name) => [name, call(name)]));
    }

    /** Replaces the handlers, and checks that every job reads as it did. */
    async upgrade() {
      const before = await this.statuses();
      for (const { jobId, tasks, verdict } of Object.values(this.storedJobs()))
        if (tasks && verdict) before[jobId].tasks = withWaitingCancelled(before[jobId].tasks);
      this.before = async () => {};
      this.current = new ControlPlane();
      for (const row of this.table.rows()) this.current.table.store(row);
      this.restart();
      this.table = this.current.table;
      this.store = this.current.store;
      expect(await this.statuses()).toMatchObject(before);
      await this.expectLastAttempts();
    }

    restart() {
      if (!this.current) return super.restart();
      const { queues, bus, log, now, newId } = this.services;
      this.handlers = createHandlers({ ...this.current.services, queues, bus, log, now, newId });
    }

    /** The release erased earlier attempts, but the one that a job's status describes must be listed. */
    async expectLastAttempts() {
      for (const { placement, attempt, state, exitCode, attempts } of Object.values(await this.statuses()))
        if (placement.length > 0) expect(attempts.at(-1)).toMatchObject({ number: attempt, state, exitCode });
    }

    /** Job items as the release wrote them, by id. */
    storedJobs() {
      const jobs = this.table.rows().flatMap(({ sk, data }) => (sk === "job" ? [JSON.parse(data)] : []));
      return Object.fromEntries(jobs.map((job) => [job.jobId, job]));
    }

    async statuses() {
      const ids = this.table.rows().flatMap(({ pk, sk }) => (sk === "job" ? [pk.split("#").at(-1)] : []));
      return Object.fromEntries(await Promise.all(ids.map(async (id) => [id, await this.status(id)])));
    }

    status(jobId) {
      return this.current ? this.current.status(jobId) : super.status(jobId);
    }

    /** A ledger that nothing has changed since the upgrade is still in the release's format. */
    leftovers() {
      const allocations = ({ holds, entries }) => holds ?? entries;
      const isLeft = ({ pk, sk, data }) =>
        /^(due|pending)#/.test(pk) || (sk === "ledger" && allocations(JSON.parse(data)).length > 0);
      return this.table.rows().filter(isLeft);
    }

    submit(jobId, spec = {}) {
      return super.submit(jobId, { pools: ["default"], ...spec });
    }

    report(host, report) {
      Report.parse(ReleaseReport.parse({ version: 1, host, ...report }));
      return super.report(host, report);
    }

    /** Submits a job, whose host then says that it runs. */
    async run(jobId, spec) {
      await this.submit(jobId, spec);
      await this.obey(jobId);
    }

    /** The host of a member carries out its latest command, which must be as `expected`. */
    async obey(jobId, expected = {}, member = 0) {
      const command = this.latest(jobId, member);
      expect(command).toMatchObject(expected);
      if (command.type === "stop") await this.end(command, { cause: "stopped", exitCode: 143 });
      else await this.answer(command);
    }

    exit(jobId, exitCode = 0, member = 0) {
      return this.end(this.latest(jobId, member), { exitCode });
    }
  };
}
