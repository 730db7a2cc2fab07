import { memberKey } from "../../events/names.ts";
import { spanning, totalBytes } from "../../shared/allocation.ts";
import { isFinal } from "../../shared/job-state.ts";
import { isSame } from "../../shared/plain-data.ts";
import { hostState } from "../../store/host-records.ts";
import { allMembers, isPresent, refOf } from "../../store/jobs.ts";
import { AccountChecker } from "./account-checker.ts";
import { PipelineChecker } from "./pipeline-checker.ts";
import { PreemptionChecker } from "./preemption-checker.ts";

/** Jobs ask for this signal as their warning, and users send only others. */
export const WARNING_SIGNAL = "USR2";

import { QuotaChecker } from "./quota-checker.ts";

/** What is given out twice among these allocations on one host, or null. */
function overlap(allocations, { topology }) {
  const cpus = allocations.flatMap((allocation) => allocation.cpus);
  if (new Set(cpus).size < cpus.length) return `CPUs ${cpus}`;
  const memory = allocations.flatMap((allocation) => allocation.memory);
  const overfull = topology.nodes.find(
    ({ id, memoryBytes }) => totalBytes(memory.filter(({ node }) => node === id)) > memoryBytes,
  );
  if (overfull) return `memory of node ${overfull.id}`;
  const shares = allocations.flatMap(({ gpus }) => gpus);
  const milliOf = (gpu) => shares.reduce((sum, { uuid, milli }) => sum + (uuid === gpu.uuid ? milli : 0), 0);
  return topology.gpus.find((gpu) => milliOf(gpu) > 1000)?.uuid ?? null;
}

/** Checks Berth's promises at each write to the table and each act of a kernel. It keeps the first one broken. */
export class Checker {
  failure = null;
  overflowsOpened = 0;
  quotas = new QuotaChecker(this, (job, member) => this.#hasEnded(job, member));
  hosts = new Map();
  /** The latest of each job item, by job id. */
  jobs = new Map();
  /** Jobs whose own tenant has asked to cancel them, and signals asked for. */
  cancelled = new Set();
  signalsAsked = new Map();
  /** Jobs that have been asked to run again, and each job as it was submitted. */
  requeued = new Set();
  specs = new Map();
  accounts = new AccountChecker(this);
  #pipelines = new PipelineChecker(this);
  #preemption = new PreemptionChecker(this);
  #hostRecords = new Map();
  #removedHosts = new Set();
  #ledgers = new Map();
  /** The latest of each member item, by the member's key. */
  #reported = new Map();
  /** Each attempt as its job item first showed it ended, and those that have an item of their own. */
  #attempts = new Map();
  #attemptItems = new Set();
  #runs = new Map();
  #stopped = new Set();
  #spawned = new Set();
  #events = new Map();

  constructor(trace) {
    this.trace = trace;
  }

  fail(message) {
    this.failure ??= message;
  }

  #must(holds, message) {
    if (!holds) this.fail(message);
  }

  written({ pk, sk, data, rev }, writer) {
    if (sk === "ledger") {
      const host = pk.split("#")[1];
      this.#ledgers.set(host, JSON.parse(data).entries);
      this.trace(writer, pk, () =>
        this.#ledgers.get(host).map(({ id, allocation }) => `${id}:${allocation.cpus}`),
      );
      this.accounts.ledgerWritten(host, this.#ledgers.get(host), writer);
      this.#checkHost(host);
    } else if (pk.startsWith("overflow#")) {
      this.trace(writer, pk, sk);
      if (sk === "open") this.overflowsOpened++;
    } else if (pk.startsWith("hosts#")) {
      if (JSON.parse(data).removedAt !== null) this.#removedHosts.add(sk);
      this.#hostRecords.set(sk, JSON.parse(data));
      this.#preemption.hostChanged(sk);
    } else if (pk.startsWith("pass#")) {
      // A job gives up its room on a host where jobs like it have come to fail at once.
      for (const { suspectedAt, hosts } of JSON.parse(data).failingBatches ?? [])
        for (const { host, failures } of hosts)
          if (suspectedAt && failures) this.#preemption.hostChanged(host);
    } else if (pk.startsWith("tenant#lab#job#")) {
      const [, , , jobId, , member] = pk.split("#");
      if (sk === "job") this.#jobWritten(JSON.parse(data), rev, writer);
      else if (sk === "member") this.#memberWritten(`lab.${jobId}.${member}`, JSON.parse(data), writer);
      else if (sk.startsWith("attempt#")) this.#attemptWritten(jobId, JSON.parse(data));
    }
  }

  #jobWritten(job, rev, writer) {
    this.trace(writer, `job ${job.jobId}@${rev} ${job.state}`, () => ({
      reviewed: `${job.reviewedVersion}/${job.queueVersion}`,
      reason: job.reason,
      members: allMembers(job).map((m) => `${m.attempt}.${m.index} ${m.host} ${m.desired} ${m.seq}`),
    }));
    for (const attempt of job.endedAttempts) this.#attemptEnded(job, attempt);
    this.quotas.written(job, this.jobs.get(job.jobId));
    const stillListed = job.endedAttempts.map(({ number }) => number);
    for (let number = 1; number <= job.attempt - (job.current ? 1 : 0); number++) {
      const isKept = stillListed.includes(number) || this.#attemptItems.has(`${job.jobId} ${number}`);
      this.#must(isKept, `promise 2: attempt ${number} of ${job.jobId} is on no record`);
    }
    this.#checkJob(job, this.jobs.get(job.jobId));
    this.#pipelines.written(job, this.jobs.get(job.jobId));
    this.#preemption.written(job, this.jobs.get(job.jobId));
    this.jobs.set(job.jobId, job);
    for (const host of new Set(allMembers(job).map(({ host }) => host))) this.#checkHost(host);
  }

  #memberWritten(key, member, writer) {
    this.trace(writer, `member ${key} ack ${member.ack} ${member.result?.cause ?? member.phase}`);
    const known = this.#reported.get(key)?.result;
    this.#must(!known || isSame(known, member.result), `promise 2: the result of ${key} was changed`);
    this.#reported.set(key, member);
    if (!known) this.#checkResult(key, member, member.unenforced);
  }

  #attemptEnded(job, attempt) {
    const id = `${job.jobId} ${attempt.number}`;
    const known = this.#attempts.get(id);
    this.#must(!known || isSame(known, attempt), `promise 2: attempt ${id} was changed after its end`);
    if (known) return;
    this.#attempts.set(id, attempt);
    this.accounts.attemptEnded(job, attempt);
    const keys = attempt.members.map((_, member) => memberKey({ ...job, attempt: attempt.number, member }));
    for (const [index, member] of attempt.members.entries())
      this.#checkResult(keys[index], member, attempt.unenforced);
    this.#checkOutcome(id, attempt, keys);
  }

  #attemptWritten(jobId, attempt) {
    const id = `${jobId} ${attempt.number}`;
    // The item also names its job, so that it can stand as an account by itself.
    const ended = this.#attempts.get(id);
    this.#must(
      ended && isSame({ ...attempt, ...ended }, attempt),
      `promise 2: the item of attempt ${id} is not its end`,
    );
    this.#attemptItems.add(id);
  }

  #hasEnded(job, member) {
    return !!this.#reported.get(memberKey(refOf(job, member)))?.result;
  }

  stays(job, member) {
    return member.desired !== "stop" && !this.#hasEnded(job, member);
  }

  isOpen(host) {
    return hostState(this.#hostRecords.get(host)).state === "READY";
  }

  /** Promise 1, in the table. */
  #checkHost(name) {
    const live = [...this.jobs.values()].flatMap((job) =>
      allMembers(job).flatMap((member) =>
        member.host === name && !this.#hasEnded(job, member)
          ? [{ ...member, key: memberKey(refOf(job, member)) }]
          : [],
      ),
    );
    const held = live.map(({ allocation, proposed, lendsCpus }) =>
      lendsCpus ? { ...allocation, cpus: [] } : spanning(allocation, proposed ?? allocation),
    );
    const twice = overlap(held, this.hosts.get(name).description.offer);
    this.#must(!twice, `promise 1: ${twice} on ${name} given to two of ${live.map(({ key }) => key)}`);
    const missing = live.find(({ key }) => !this.#ledgers.get(name)?.some(({ id }) => id === key));
    this.#must(!missing, `promise 1: ${missing?.key} is live but not on the ledger of ${name}`);
  }

  /** A reboot or a lost journal excuses only the members that had not started after it. */
  #metAccident(key, host) {
    return host.accidents > (this.#runs.get(key)?.accidents ?? 0);
  }

  #memberOf({ jobId, attempt, member: index }) {
    return allMembers(this.jobs.get(jobId)).find((each) => each.attempt === attempt && each.index === index);
  }

  /** Promise 2: the state and exit status that users see are those of the processes. */
  #checkOutcome(id, { state, exitCode, members }, keys) {
    const runs = keys.map((key) => this.#runs.get(key));
    const codes = runs.filter((_, index) => !members[index].idle).map((run) => run?.code);
    const isTrue = {
      COMPLETED: exitCode === 0 && codes.every((code) => code === 0),
      FAILED: runs.some((run) => run?.code !== 0),
      OUT_OF_MEMORY: runs.some((run) => run?.oomKills > 0),
      TIMEOUT: runs.some((run) => run?.timed),
      NODE_FAIL: exitCode === null,
      CANCELLED: true,
      PREEMPTED: this.specs.get(id.split(/[_ ]/)[0]).preemptible,
    };
    const isKnown = members.length === 1 && state !== "NODE_FAIL" && members[0].result?.exitCode != null;
    const isOwn = exitCode === null ? !isKnown : runs.some((run) => run?.code === exitCode);
    this.#must(
      isTrue[state] && isOwn,
      `promise 2: attempt ${id} is ${state} (${exitCode}) but exited with ${codes}`,
    );
  }

  #checkResult(key, member, unenforced) {
    if (!member.result || this.#removedHosts.has(member.host)) return;
    const host = this.hosts.get(member.host);
    const { cause, exitCode } = member.result;
    const excused = this.#metAccident(key, host);
    this.#must(
      !host.kernel.cgroups.get(key)?.running,
      `promise 1: ${key} was given up while its cgroup has processes`,
    );
    if (cause === "lost") this.#must(excused, `promise 3: ${key} was lost with no reboot or lost journal`);
    else if (!excused || exitCode !== null) {
      const truth = this.#runs.get(key)?.code ?? null;
      this.#must(exitCode === truth, `promise 2: ${key} ended with ${truth}, not ${exitCode}`);
    }
    const hides = member.startedAt !== null && !excused && unenforced.length < host.unenforced.length;
    this.#must(!hides, `promise 5: ${key} does not say what was unenforced`);
  }

  #checkJob(job, before) {
    const { jobId, state, exitCode } = job;
    if (before && job.reopened?.count !== before.reopened?.count) return;
    if (before && isFinal(before.state)) {
      this.#must(
        state === before.state && exitCode === before.exitCode,
        `promise 2: ${jobId} was ${before.state} and is now ${state}`,
      );
    } else if (isFinal(state) && !job.tasks) {
      const last = this.#attempts.get(`${jobId} ${job.attempt}`);
      const expected = last && isPresent(job, last) ? last : { state: "CANCELLED", exitCode: null };
      this.#must(
        state === expected.state && exitCode === expected.exitCode,
        `promise 2: ${jobId} is ${state} (${exitCode}), and not as its last attempt ended`,
      );
      const asked =
        this.cancelled.has(jobId) ||
        this.cancelled.has(jobId.split("_")[0]) ||
        /waited for|deadline/.test(job.reason);
      this.#must(
        state !== "CANCELLED" || asked,
        `promise 6: ${jobId} was cancelled, and its tenant never asked`,
      );
    }
  }

  wasRequeued(jobId) {
    return this.requeued.has(jobId) || this.requeued.has(jobId.split("_")[0]);
  }

  published({ type, detail }) {
    if (type !== "Job State Changed" || detail.tenant !== "lab") return;
    const key = `${detail.id} ${detail.sequence}`;
    this.#must(
      (this.#events.get(key) ?? detail.state) === detail.state,
      `event ${key} was published with two states`,
    );
    this.#events.set(key, detail.state);
  }

  acknowledged(command) {
    if (command.type === "stop") this.#stopped.add(memberKey(command.ref));
  }

  started({ ref, spec, idle }, kernel) {
    const key = memberKey(ref);
    this.trace(kernel.host.name, `starts ${key}`);
    this.#must(!this.#runs.has(key), `promise 2: ${key} started twice`);
    this.#must(!this.#stopped.has(key), `promise 4: ${key} started after its stop`);
    const isLive = this.#memberOf(ref) && !this.#reported.get(key)?.result;
    const isHeld = isLive || this.#removedHosts.has(kernel.host.name);
    this.#must(isHeld, `promise 1: ${key} started after it was given up`);
    const earlier = [...this.#runs.values()].some(
      (run) => !run.idle && run.ref.jobId === ref.jobId && run.ref.attempt !== ref.attempt,
    );
    const mayRunAgain =
      spec.requeue || this.wasRequeued(ref.jobId) || this.#preemption.yieldedTo.has(ref.jobId);
    this.#must(idle || mayRunAgain || !earlier, `promise 2: ${ref.jobId} ran again without requeue`);
    const { accidents } = kernel.host;
    this.#runs.set(key, { ref, idle, timed: spec.timeLimitMs !== null, signals: 0, accidents });
    this.shared(kernel);
  }

  exited(key, code, oomKills) {
    this.trace("kernel", `${key} exits ${code}`);
    Object.assign(this.#runs.get(key), { code, oomKills });
  }

  signalled(key, signal) {
    const run = this.#runs.get(key);
    if (run && signal === WARNING_SIGNAL) {
      this.#must(!run.isWarned, `${key} was warned twice`);
      run.isWarned = true;
      return;
    }
    this.#must(!run || ++run.signals <= this.signalsAsked.get(run.ref.jobId), `${key} got a signal twice`);
  }

  spawned(key, id) {
    this.#must(!this.#spawned.has(id), `promise 2: remote process ${id} started twice in ${key}`);
    this.#spawned.add(id);
  }

  /** Promise 3: an agent stops a job only when told to, at its time limit, or when it has lost its own record. */
  stopping(key, host) {
    const { ref, timed } = this.#runs.get(key);
    const isDue =
      timed ||
      this.#metAccident(key, host) ||
      this.#removedHosts.has(host.name) ||
      this.#memberOf(ref)?.desired === "stop";
    this.#must(isDue, `promise 3: ${key} was stopped for no cause`);
  }

  /** Promise 1, in a kernel. */
  shared({ cgroups, host }) {
    this.accounts.kernelChanged({ cgroups, host });
    const running = [...cgroups.values()].filter((cgroup) => cgroup.running);
    const twice = overlap(
      running.map(({ allocation, frozen }) => (frozen ? { ...allocation, cpus: [] } : allocation)),
      host.description.offer,
    );
    this.#must(!twice, `promise 1: ${twice} on ${host.name} in use by two jobs`);
  }

  /** Whether a job runs as its item says, with every request answered. */
  runsAsAsked(job) {
    const isApplied = (member) => {
      const key = memberKey(refOf(job, member));
      const cgroup = this.hosts.get(member.host).kernel.cgroups.get(key);
      return (
        !this.#reported.get(key)?.spawns.length &&
        cgroup?.frozen === false &&
        isSame(cgroup.allocation, member.allocation)
      );
    };
    return (
      job.state === "RUNNING" &&
      job.requests.every(({ outcome }) => outcome !== "pending") &&
      job.members.every((member) => this.#hasEnded(job, member) || isApplied(member))
    );
  }

  /** What has not ended yet, or null. */
  unfinished() {
    for (const { jobId, state, sequence, reason, due } of this.jobs.values()) {
      if (!isFinal(state)) return `${jobId} is still ${state} (${reason})`;
      if (due !== null) return `${jobId} is not settled`;
      const fault = this.#pipelines.faultAtEnd(this.jobs.get(jobId));
      if (fault) return fault;
      for (let n = 1; n <= sequence; n++)
        if (!this.#events.has(`${jobId} ${n}`)) return `event ${n} of ${jobId} was never published`;
    }
    for (const [name, { kernel }] of this.hosts) {
      if (this.#ledgers.get(name)?.length > 0) return `the ledger of ${name} is not empty`;
      if (kernel.cgroups.size > 0 && !this.#removedHosts.has(name))
        return `${name} still has cgroups: ${[...kernel.cgroups.keys()]}`;
    }
    return null;
  }
}
