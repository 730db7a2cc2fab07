import { BerthClient } from "../client/client.ts";
import type { ClientConfig } from "../client/config.ts";
import { RequestRejected, UnknownJob } from "../client/errors.ts";
import { codeOf, InputError, messageOf } from "../shared/input-error.ts";
import { connecting } from "./connecting.ts";
import { note } from "./terminal.ts";

/** `$BERTH_TENANT` lets an operator act for another tenant, and see only that one. */
export function connect(): BerthClient {
  return BerthClient.connect({ tenant: process.env.BERTH_TENANT, ...connecting });
}

/** Explains an AWS SDK error to the person at the terminal. Returns null for any other error. */
export function diagnose(
  error: unknown,
  {
    endpoint,
    socket,
    region,
    table,
    logBucket,
  }: Pick<ClientConfig, "endpoint" | "socket" | "region" | "table" | "logBucket">,
): string | null {
  if (!(error instanceof Error) || error instanceof InputError) return null;
  const { name, message } = error;
  const code = codeOf(error) ?? "";
  if (socket && (code === "ECONNREFUSED" || code === "ENOENT")) {
    return `this machine's shared cluster is not running; root can start it with "systemctl start berth-local", or "berth local up --shared --detach"`;
  }
  if (endpoint && code === "ECONNREFUSED") {
    return `nothing answers at ${endpoint}; if that is the local cluster, start it with "berth local up --detach"`;
  }
  if (/^E(CONN|NOTFOUND|AI_AGAIN|TIMEDOUT|HOSTUNREACH|NETUNREACH)/.test(code) || name === "TimeoutError") {
    return `cannot reach ${endpoint ?? `AWS in ${region}`} (${message || code}); check the network and HTTPS_PROXY`;
  }
  if (name === "CredentialsProviderError")
    return `no AWS credentials (${message}); sign in, or set AWS_PROFILE`;
  if (/^(ExpiredToken|UnrecognizedClient|InvalidSignature|InvalidAccessKey|InvalidClientToken)/.test(name)) {
    return `the credentials were refused (${message}); sign in again`;
  }
  if (name.startsWith("AccessDenied")) return `these credentials may not do that: ${message}`;
  if (name === "ResourceNotFoundException")
    return `there is no table ${table} in ${region} for these credentials`;
  return name === "NoSuchBucket" ? `there is no bucket ${logBucket}` : null;
}

/** The flag that sets each field of a job that the cluster may refuse. */
const FLAGS = new Map(
  Object.entries({
    user: "--user",
    pools: "--pool",
    secrets: "--secret",
    priority: "--priority",
    after: "--after",
    timeLimitMs: "--time",
    deadlineAt: "--deadline",
    reservation: "--reservation",
  }),
);

/** The library names the field at fault, such as `spec.pools`, but the person at the terminal wrote a flag. */
function namingFlag(error: unknown): unknown {
  if (!(error instanceof RequestRejected)) return error;
  if (/^(quota\.|scope\.|tenant$|spec\.resources$|(name|hostList|jobId|host|pool)$)/.test(error.field))
    return new InputError(error.reason);
  const [, field = "", key] = /^(?:spec|change)\.(\w+)(?:\.(.+))?$/.exec(error.field) ?? [];
  const flag = FLAGS.get(field);
  return flag
    ? new InputError(error.message.replace(error.field, () => (key ? `${flag} ${key}` : flag)))
    : error;
}

export async function withClient<T>(work: (client: BerthClient) => Promise<T>): Promise<T> {
  const client = connect();
  try {
    return await work(client);
  } catch (error) {
    const meaning = diagnose(error, client.config);
    throw meaning ? new Error(meaning, { cause: error }) : namingFlag(error);
  } finally {
    client.close();
  }
}

/**
 * Like `withClient`, with the client of whichever tenant has the job. Most jobs are the caller's own, so the other
 * tenants are searched only if `work` finds no such job, which it must do before it prints or changes anything.
 */
export function withClientOf<T>(job: string, work: (client: BerthClient) => Promise<T>): Promise<T> {
  return withClient((client) =>
    work(client).catch(async (error: unknown) => {
      const [owner] = error instanceof UnknownJob ? await client.locate([job]) : [];
      if (!owner || owner.config.tenant === client.config.tenant) throw error;
      return work(owner);
    }),
  );
}

export function noteOutage(error: unknown): void {
  if (error === null) note("the cluster is back");
  else note(`the cluster does not answer (${messageOf(error) || codeOf(error)}); still trying`);
}
