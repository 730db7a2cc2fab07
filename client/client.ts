import type { Dependency, JobSpec, JobSpecInput } from "../events/job-spec.ts";
import type { JobStatus } from "../events/job-status.ts";
import { type Signal, TenantName } from "../events/names.ts";
import type { OperationInput, OperationResult } from "../events/operations.ts";
import type { JobChange } from "../events/requests.ts";
import type { StepStatus } from "../events/step-status.ts";
import { groupBy, mapLimited } from "../shared/batches.ts";
import { InputError } from "../shared/input-error.ts";
import { cached } from "../shared/lists.ts";
import type { QuotaLimits, QuotaScope } from "../shared/quotas.ts";
import type { HealthChange } from "../store/health-records.ts";
import { lookUpNumbers, parseJobNumber } from "../store/look-up.ts";
import type { Qos } from "../store/qos.ts";
import { type Account, type AccountPeriod, listAccounts } from "./accounts.ts";
import { enclosingJob } from "./agent-channel.ts";
import { agentLink } from "./agent-link.ts";
import { type ArrayTasks, readArrayTasks } from "./array-tasks.ts";
import { type CancelOptions, cancelJobs } from "./cancel.ts";
import {
  ClientConfig,
  type ClientConfigInput,
  clusterHome,
  describeIdentity,
  hasConfig,
  readConfig,
  requireConfig,
  userName,
} from "./config.ts";
import {
  type ControlOptions,
  type ControlResult,
  changeJob,
  controlJob,
  type HoldOptions,
  type SignalOptions,
  signalJob,
} from "./control.ts";
import type { DependencyGraph } from "./dependency-graph.ts";
import { UnknownJob } from "./errors.ts";
import type { ClusterEvent, FollowOptions } from "./events.ts";
import { type FairShare, readFairShares } from "./fair-share.ts";
import {
  type DrainOptions,
  drainHost,
  type HostFilter,
  type HostStatus,
  listHosts,
  readHostHistory,
  removeHost,
  runOperation,
  undrainHost,
} from "./hosts.ts";
import type { PoolInstances } from "./instances.ts";
import type { LogChunk, LogOptions } from "./job-output.ts";
import { awsLink, type Link } from "./link.ts";
import { type JobFilter, listJobs, mergeListings } from "./listing.ts";
import type { LiveCluster } from "./live/live-cluster.ts";
import type { LogChoice, LogFile } from "./log-file.ts";
import { readLogs } from "./logs.ts";
import { resolveDependencies, resolveIds } from "./numbers.ts";
import { listQos, type QosChange, removeQos, setQos } from "./qos.ts";
import { listQuotas, type QuotaStatus, removeQuota, setQuota } from "./quotas.ts";
import type { ReportInParts, ReportQuery } from "./report/report.ts";
import type { ReportRow } from "./report/totals.ts";
import { checked, type RequestOptions } from "./requests.ts";
import { type RequeueOptions, type RequeueResult, requeueJob } from "./requeue.ts";
import type { JobInTheWay, ReservationChange, ReservationStatus } from "./reservations.ts";
import { withHiddenValues } from "./sealed-environment.ts";
import { withScript } from "./sealed-script.ts";
import { isShared } from "./shared-home.ts";
import { currentSpecs } from "./specs.ts";
import { jobRef, statusesOf, statusOf, type WaitOptions, waitForJobs } from "./statuses.ts";
import { readSteps, signalStep } from "./steps/records.ts";
import type { RunningJob } from "./steps/types.ts";
import { type SubmitOptions, type Submitted, submitJob } from "./submit.ts";
import { linkFor, tenantNames, tenantsHaving } from "./tenants.ts";

type Found = [link: Link, id: string];

const TENANTS_AT_ONCE = 4;

/**
 * A tenant's client for one cluster. It makes changes by putting events on the bus, and reads the table and
 * the bucket. Where a method takes a job's id, it also takes its number, as in `"12"` or `"12_3"`.
 */
export class BerthClient {
  /** The services underneath, for what the methods here do not cover. */
  readonly link: Link;

  private readonly views = new Map<string, BerthClient>();

  /** With `oneTenant`, an operator's client sees only the tenant in its config. */
  constructor(
    to: ClientConfigInput | Link,
    private readonly oneTenant = false,
  ) {
    this.link = "store" in to ? to : awsLink(checked(ClientConfig, to, "the client's config:"));
  }

  /**
   * Connects with `cluster.json` in `$BERTH_HOME`, or else to the cluster that this machine shares.
   * The file is read again if the cluster stops answering. Inside a
   * job it connects through the job's agent if there is no such file, or if `throughAgent` is set.
   */
  static connect(options: { home?: string; tenant?: string; throughAgent?: boolean } = {}): BerthClient {
    const { home = clusterHome(), tenant, throughAgent } = options;
    const job = enclosingJob();
    if (job && (throughAgent || (options.home === undefined && !hasConfig(home) && !isShared(home)))) {
      if (tenant && tenant !== job.tenant)
        throw new InputError(`a job of tenant ${job.tenant} cannot act for tenant ${tenant}`);
      return new BerthClient(agentLink(job));
    }
    const actingFor = (config: ClientConfig) =>
      checked(ClientConfig, { ...config, ...(tenant && { tenant }) });
    return new BerthClient(
      awsLink(actingFor(requireConfig(home)), () => {
        const config = readConfig(home);
        return config && actingFor(config);
      }),
      !!tenant,
    );
  }

  get config(): ClientConfig {
    return this.link.config;
  }

  /** Whether this is an operator's client that was not made for one tenant. It finds any job by its number. */
  get seesAllTenants(): boolean {
    return this.config.operator && !this.oneTenant;
  }

  /** A client for that tenant's jobs alone, on this one's connection. Only an operator may name another tenant. */
  forTenant(tenant: string): BerthClient {
    if (tenant === this.config.tenant && !this.seesAllTenants) return this;
    if (!this.config.operator)
      throw new InputError(
        `only an operator may act for tenant ${tenant}; this client is ${describeIdentity(this.config)}`,
      );
    return cached(
      this.views,
      tenant,
      () => new BerthClient(linkFor(this.link, checked(TenantName, tenant, "a tenant's name")), true),
    );
  }

  /** A client for each tenant that this one sees, with its own tenant first. */
  async everyTenant(): Promise<BerthClient[]> {
    if (!this.seesAllTenants) return [this];
    return (await tenantNames(this.link)).map((tenant) => this.forTenant(tenant));
  }

  /** For each id or number, the client of the tenant that has that job. This client's own tenant comes first. */
  async locate(words: readonly string[]): Promise<BerthClient[]> {
    const tenants = this.seesAllTenants ? await tenantsHaving(this.link, words) : [];
    return words.map((_, at) => this.forTenant(tenants[at] ?? this.config.tenant));
  }

  /** Resolves with the job's id once the job is stored. */
  async submit(spec: JobSpecInput, options: SubmitOptions = {}): Promise<string> {
    return (await this.submitNumbered(spec, options)).id;
  }

  /** Like `submit`, but resolves with the job's number too. */
  submitNumbered(spec: JobSpecInput, options: SubmitOptions = {}): Promise<Submitted> {
    return submitJob(this.link, spec, options);
  }

  /** The id for each of `12`, `12_3` or a task's own number, with undefined where no job has that number. */
  lookUp(numbers: readonly string[]): Promise<(string | undefined)[]> {
    return lookUpNumbers(this.link.store, this.config.tenant, numbers);
  }

  /** Turns numbers into ids, and leaves ids as they are. An id that is all digits wins over a number. */
  resolve(words: readonly string[]): Promise<string[]> {
    return resolveIds(this.link, words);
  }

  resolveDependencies(
    after: readonly Dependency[],
    options: { numbersOnly?: boolean } = {},
  ): Promise<Dependency[]> {
    return resolveDependencies(this.link, after, options);
  }

  async status(id: string): Promise<JobStatus> {
    return statusOf(...(await this.find(id)));
  }

  /** The statuses in the order of `ids`, with undefined where there is no such job. */
  async statuses(ids: readonly string[]): Promise<(JobStatus | undefined)[]> {
    return this.inOrder(ids, statusesOf);
  }

  /**
   * The job as it was submitted, but with `***` for each variable's value, and without the inherited variables. It
   * is undefined if the id was never used, or was cancelled before its job arrived. A script's text takes a request
   * to the cluster. It is a stand-in with `script: false`, and for a user who asks about a colleague's job.
   */
  async spec(id: string, { script = true } = {}): Promise<JobSpec | undefined> {
    const [link, jobId] = await this.find(id);
    const stored = await link.store.specs.get(jobRef(link, jobId));
    const spec = stored && withHiddenValues(stored.value);
    return spec && script ? withScript(link, jobId, spec) : spec;
  }

  /** The specs of these jobs with later changes, in one batch of reads. Scripts are stand-ins unless asked for. */
  async specsOf(jobs: readonly JobStatus[], { script = false } = {}): Promise<(JobSpec | undefined)[]> {
    const specs = await currentSpecs(this.link, jobs);
    if (!script) return specs;
    return mapLimited([...jobs.entries()], async ([at, { tenant, id }]) => {
      const spec = specs[at];
      const { link } = tenant === this.config.tenant ? this : this.forTenant(tenant);
      return spec && withScript(link, id, spec);
    });
  }

  async jobs(filter: JobFilter = {}): Promise<JobStatus[]> {
    if (filter.array) {
      const [link, array] = await this.find(filter.array);
      return listJobs(link, { ...filter, array });
    }
    const clients = filter.allTenants ? await this.everyTenant() : [this];
    return mergeListings(
      await mapLimited(clients, ({ link }) => listJobs(link, filter), TENANTS_AT_ONCE),
      filter.limit,
    );
  }

  /** How far the tasks of each of these arrays have got, with undefined for an id that is no array's. */
  async arrayTasks(ids: readonly string[]): Promise<(ArrayTasks | undefined)[]> {
    return this.inOrder(ids, readArrayTasks);
  }

  /** How the tenant's users and accounts stand in fair share: all that have usage, and those in `also`. */
  fairShares(also: readonly { user: string; account: string }[] = []): Promise<FairShare[]> {
    return readFairShares(this.link.store, this.config.tenant, also, Date.now());
  }

  /** One account for each attempt that ended in the period, the latest first. They outlive their jobs. */
  accounts(period: AccountPeriod = {}): AsyncGenerator<Account> {
    return listAccounts(this.link, period);
  }

  /** What jobs were given and used in a period, with their waits and costs. An operator gets all tenants'. */
  async report(query: ReportQuery): Promise<ReportRow[]> {
    return (await import("./report/report.ts")).readReport(this.link, query);
  }

  /** The same report with its fields, and one for each part of the period. `starts` says where each part begins. */
  async reportInParts(query: ReportQuery, starts: readonly number[]): Promise<ReportInParts> {
    return (await import("./report/report.ts")).readReportInParts(this.link, query, starts);
  }

  /** A copy of the jobs and hosts that this client sees, which is kept up by reading only what has changed. */
  async live(): Promise<LiveCluster> {
    return new (await import("./live/live-cluster.ts")).LiveCluster(this.link, this.seesAllTenants);
  }

  /** The jobs that this one waits for and those that wait for it, directly or not. */
  async dependencyGraph(id: string): Promise<DependencyGraph> {
    return (await import("./dependency-graph.ts")).readDependencyGraph(...(await this.find(id)));
  }

  /** One stream of a job's output, to be read at any place. It is undefined until the attempt has been placed. */
  async logFile(id: string, choice: LogChoice = {}): Promise<LogFile | undefined> {
    return (await import("./log-file.ts")).openLogFile(...(await this.find(id)), choice);
  }

  /** The cloud instances of each pool that bursts. Only an operator may read them. */
  async instances(): Promise<PoolInstances[]> {
    return (await import("./instances.ts")).listInstances(this.link);
  }

  /** Follows the bus from now on. A tenant gets its own events and the hosts', and an operator gets all. */
  async *events(options: FollowOptions = {}): AsyncGenerator<ClusterEvent> {
    const { followEvents } = await import("./events.ts");
    yield* followEvents(this.link, { ...options, jobs: options.jobs && (await this.resolve(options.jobs)) });
  }

  /** Resolves with the job's final status, whichever that is. */
  async wait(id: string, options: WaitOptions = {}): Promise<JobStatus> {
    return this.sole(id, await this.waitAll([id], options));
  }

  async waitAll(ids: readonly string[], options: WaitOptions = {}): Promise<JobStatus[]> {
    return this.inOrder(ids, (link, some) => waitForJobs(link, some, options));
  }

  async *logs(id: string, options: LogOptions = {}): AsyncGenerator<LogChunk> {
    yield* readLogs(...(await this.find(id)), options);
  }

  /**
   * Resolves once the job is certain to end. If the id has not been submitted yet, no job will ever run under
   * it.
   */
  async cancel(id: string, options: CancelOptions = {}): Promise<JobStatus> {
    return this.sole(id, await this.cancelAll([id], options));
  }

  async cancelAll(ids: readonly string[], options: CancelOptions = {}): Promise<JobStatus[]> {
    return this.inOrder(ids, (link, some) => cancelJobs(link, some, options));
  }

  suspend(jobId: string, options: ControlOptions = {}): Promise<ControlResult> {
    return this.control("Suspend Job", jobId, options);
  }

  resume(jobId: string, options: ControlOptions = {}): Promise<ControlResult> {
    return this.control("Resume Job", jobId, options);
  }

  /** An operator's hold on someone else's job can be released only by an operator. */
  async hold(word: string, options: HoldOptions = {}): Promise<ControlResult> {
    const [link, jobId] = await this.find(word);
    const by = this.config.operator && !options.userMayRelease ? (userName() ?? "") : undefined;
    return controlJob(link, "Hold Job", { jobId, by }, options);
  }

  release(jobId: string, options: ControlOptions = {}): Promise<ControlResult> {
    return this.control("Release Job", jobId, options);
  }

  async signal(jobId: string, signal: Signal, options: SignalOptions = {}): Promise<ControlResult> {
    return signalJob(...(await this.find(jobId)), signal, options);
  }

  /** Runs a job again under the same id. One that is running is stopped first, and this does not wait for that. */
  async requeue(jobId: string, options: RequeueOptions = {}): Promise<RequeueResult> {
    return requeueJob(...(await this.find(jobId)), options);
  }

  /** Changes a job that waits, or resizes one that runs. */
  async change(jobId: string, change: JobChange, options: ControlOptions = {}): Promise<ControlResult> {
    return changeJob(...(await this.find(jobId)), change, options);
  }

  /** The steps that were started in the jobs, in all their attempts. */
  async steps(ids: string | readonly string[]): Promise<StepStatus[]> {
    const byLink = groupBy(await this.findAll([ids].flat()), ([link]) => link);
    return (
      await mapLimited(byLink, ([link, found]) =>
        readSteps(
          link,
          found.map(([, id]) => id),
        ),
      )
    ).flat();
  }

  /** Opens a job that is running, so that steps can be started in it. */
  async runningJob(id: string): Promise<RunningJob> {
    const [found, { openRunningJob }] = await Promise.all([this.find(id), import("./steps/running-job.ts")]);
    return openRunningJob(...found);
  }

  /** Signals the tasks of one running step. */
  async signalStep(id: string, step: number, signal: Signal, options: RequestOptions = {}): Promise<void> {
    return signalStep(...(await this.find(id)), step, signal, options);
  }

  /** Kills one running step. Its job runs on. */
  cancelStep(id: string, step: number, options: RequestOptions = {}): Promise<void> {
    return this.signalStep(id, step, "KILL", options);
  }

  hosts(filter: HostFilter = {}): Promise<HostStatus[]> {
    return listHosts(this.link, filter);
  }

  /** The latest changes of a host's state and health, oldest first. */
  hostHistory(host: string): Promise<HealthChange[]> {
    return readHostHistory(this.link, host);
  }

  drain(host: string, options: DrainOptions = {}): Promise<void> {
    return drainHost(this.link, host, options);
  }

  undrain(host: string, options: RequestOptions = {}): Promise<void> {
    return undrainHost(this.link, host, options);
  }

  /** The reservations that have not ended, earliest first. */
  async reservations(): Promise<ReservationStatus[]> {
    return (await import("./reservations.ts")).listReservations(this.link);
  }

  /** Makes a reservation, or changes what is given. It stops no job, and returns those that are in its way. */
  async setReservation(
    name: string,
    change: ReservationChange,
    options: RequestOptions = {},
  ): Promise<JobInTheWay[]> {
    return (await import("./reservations.ts")).setReservation(this.link, name, change, options);
  }

  async removeReservation(name: string, options: RequestOptions = {}): Promise<void> {
    return (await import("./reservations.ts")).removeReservation(this.link, name, options);
  }

  /** Removes a host from the cluster. Its jobs end NODE_FAIL, or are requeued if they allow it. */
  removeHost(host: string, options: RequestOptions = {}): Promise<void> {
    return removeHost(this.link, host, options);
  }

  /** The tenant's quotas, with their present use. */
  quotas(): Promise<QuotaStatus[]> {
    return listQuotas(this.link, this.config.tenant);
  }

  /** Makes a quota, or changes the limits that are given. It stops no job that is running. */
  setQuota(scope: QuotaScope, limits: QuotaLimits, options: RequestOptions = {}): Promise<void> {
    return setQuota(this.link, scope, limits, options);
  }

  removeQuota(scope: QuotaScope, options: RequestOptions = {}): Promise<void> {
    return removeQuota(this.link, scope, options);
  }

  /** The qualities of service that an operator has defined. */
  qos(): Promise<Qos[]> {
    return listQos(this.link);
  }

  /** Makes a QOS, or changes the settings that are given. Jobs that were submitted earlier keep what they got. */
  setQos(name: string, change: QosChange): Promise<void> {
    return setQos(this.link, name, change);
  }

  removeQos(name: string): Promise<void> {
    return removeQos(this.link, name);
  }

  /** Runs work on one host that is not a job. Resolves with the host's result, even if that is not `ok`. */
  async runOperation(
    host: string,
    operation: OperationInput,
    options: RequestOptions = {},
  ): Promise<OperationResult> {
    if (!("container" in operation && "jobId" in operation.container))
      return runOperation(this.link, host, operation, options);
    const [link, jobId] = await this.find(operation.container.jobId);
    return runOperation(link, host, { ...operation, container: { jobId } }, options);
  }

  close(): void {
    this.link.close();
  }

  /** Each job's link and id. Only a number leads to another tenant, since an id may be one that is yet to be used. */
  private async findAll(words: readonly string[]): Promise<Found[]> {
    const ids = await this.resolve(words);
    const unknown = this.seesAllTenants ? ids.filter((id) => parseJobNumber(id)) : [];
    const clients = unknown.length > 0 ? await this.locate(unknown) : [];
    const elsewhere = new Map<string, Found>();
    for (const [client, pairs] of groupBy(unknown.entries(), ([at]) => clients[at] ?? this)) {
      const numbers = pairs.map(([, number]) => number);
      const theirs = client.config.tenant === this.config.tenant ? [] : await client.lookUp(numbers);
      for (const [at, number] of numbers.entries())
        if (theirs[at]) elsewhere.set(number, [client.link, theirs[at]]);
    }
    return ids.map((id) => elsewhere.get(id) ?? [this.link, id]);
  }

  private async find(word: string): Promise<Found> {
    return (await this.findAll([word]))[0] ?? [this.link, word];
  }

  /** Calls `work` once for each tenant's share of the jobs, and puts its results in the order of `words`. */
  private async inOrder<T>(
    words: readonly string[],
    work: (link: Link, ids: string[]) => Promise<T[]>,
  ): Promise<T[]> {
    const results: T[] = [];
    const byLink = groupBy((await this.findAll(words)).entries(), ([, [link]]) => link);
    await mapLimited(byLink, async ([link, found]) => {
      const some = await work(
        link,
        found.map(([, [, id]]) => id),
      );
      for (const [index, result] of some.entries()) results[found[index]?.[0] ?? index] = result;
    });
    return results;
  }

  private async control(
    type: `${"Suspend" | "Resume" | "Release"} Job`,
    word: string,
    options: ControlOptions,
  ) {
    const [link, jobId] = await this.find(word);
    return controlJob(link, type, { jobId }, options);
  }

  private sole(id: string, [status]: JobStatus[]): JobStatus {
    if (!status) throw new UnknownJob(id, this.config.tenant);
    return status;
  }
}
