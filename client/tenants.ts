// An operator's view of all tenants. A job's number is unique in the cluster, but its id only within its tenant.
import { JobId } from "../events/names.ts";
import { mapLimited } from "../shared/batches.ts";
import { InputError } from "../shared/input-error.ts";
import { wholeJobOf } from "../shared/job-array.ts";
import { readExpired } from "../store/expired.ts";
import { lookUpNumbers, parseJobNumber } from "../store/look-up.ts";
import { readTenants } from "../store/tenants.ts";
import { plainId } from "./job-input/dependencies.ts";
import type { Link } from "./link.ts";

/** The same connection, acting for another tenant. Only the link that it was made from closes it. */
export function linkFor(link: Link, tenant: string): Link {
  return {
    get config() {
      return { ...link.config, tenant };
    },
    get store() {
      return link.store;
    },
    bucket: link.bucket,
    put: (events) => link.put(events),
    refresh: (reconnect) => link.refresh(reconnect),
    close() {},
  };
}

/** The link's own tenant comes first. A tenant that has been removed still has jobs on record. */
export async function tenantNames({ store, config }: Link): Promise<string[]> {
  return [...new Set([config.tenant, ...(await readTenants(store))])];
}

/** Operators mostly name their own jobs, and a look at every tenant takes several reads for each. */
async function areOwnIds({ store, config: { tenant } }: Link, words: readonly string[]): Promise<boolean> {
  if (words.some(parseJobNumber)) return false;
  const jobs = await store.jobs.getMany(
    [...new Set(words.map(wholeJobOf))].map((jobId) => ({ tenant, jobId })),
  );
  return jobs.every((job) => job?.value.submitId);
}

/**
 * The tenant of each job. The link's own gets every word that means something in it, and those that mean nothing
 * anywhere.
 */
export async function tenantsHaving(link: Link, written: readonly string[]): Promise<string[]> {
  const { store, config } = link;
  const words = [...new Set(written.map(plainId))].filter((word) => JobId.safeParse(word).success);
  const tenants = (await areOwnIds(link, words)) ? [] : await tenantNames(link);
  if (tenants.length < 2) return written.map(() => config.tenant);
  const refsIn = (tenant: string) => words.map((jobId) => ({ tenant, jobId }));
  const [expired, found] = await Promise.all([
    readExpired(store, refsIn(config.tenant)),
    mapLimited(tenants, async (tenant) => {
      const [byNumber, byId] = await Promise.all([
        lookUpNumbers(store, tenant, words),
        store.specs.getMany(refsIn(tenant)),
      ]);
      return { tenant, byNumber, byId };
    }),
  ]);
  const owners = new Map(
    words.map((word, at) => {
      const named = found.filter(({ byId }) => byId[at]).map(({ tenant }) => tenant);
      if (expired[at] || named.includes(config.tenant)) return [word, config.tenant];
      const numbered = found.find(({ byNumber }) => byNumber[at])?.tenant;
      if (numbered || named.length < 2) return [word, numbered ?? named[0]];
      throw new InputError(
        `tenants ${named.join(", ")} each have a job ${word}; give its number, or set BERTH_TENANT`,
      );
    }),
  );
  return written.map((word) => owners.get(plainId(word)) ?? config.tenant);
}
