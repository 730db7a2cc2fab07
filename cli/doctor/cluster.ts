import type { BerthClient } from "../../client/client.ts";
import { configPath, readConfig } from "../../client/config.ts";
import { isDenied } from "../../client/hosts.ts";
import { messageOf } from "../../shared/input-error.ts";
import { connect, diagnose } from "../connect.ts";
import { type Finding, fail, ok, skip, type Verdict, warn } from "./finding.ts";
import * as services from "./services.ts";

interface Check {
  name: string;
  run(client: BerthClient): Promise<Verdict>;
  /** If this fails, so would all after it. */
  vital?: boolean;
  /** A tenant's role may not read what it looks at. */
  forOperators?: boolean;
}

const CHECKS: Check[] = [
  { name: "credentials", run: services.checkCredentials, vital: true },
  { name: "table", run: services.checkTable, vital: true },
  { name: "bus", run: services.checkBus },
  { name: "bucket", run: services.checkBucket },
  { name: "tenant", run: services.checkTenant, forOperators: true },
  { name: "tick", run: services.checkTick, forOperators: true },
  { name: "hosts", run: async (client) => services.judgeHosts(await client.hosts()) },
  { name: "dead letters", run: services.checkDeadLetters, forOperators: true },
];

async function attempt({ run, forOperators }: Check, client: BerthClient): Promise<Verdict> {
  try {
    return await run(client);
  } catch (error) {
    if (forOperators && !client.config.operator && isDenied(error))
      return skip("only an operator can check this");
    return fail(diagnose(error, client.config) ?? messageOf(error));
  }
}

export async function* checkCluster({ job }: { job: boolean }): AsyncGenerator<Finding> {
  let client: BerthClient;
  try {
    if (!readConfig()) {
      const advice = '"berth local up --detach" starts a local one, and "berth connect" finds a deployed one';
      yield { name: "cluster", ...warn(`none is set up in ${configPath()}; ${advice}`) };
      return;
    }
    client = connect();
  } catch (error) {
    yield { name: "cluster", ...fail(messageOf(error)) };
    return;
  }
  const { endpoint, region, tenant, operator } = client.config;
  yield {
    name: "cluster",
    ...ok(`${endpoint ?? region}, as ${operator ? "operator, for " : ""}tenant ${tenant}`),
  };
  let blocker: string | undefined;
  for (const check of job ? [...CHECKS, { name: "job", run: services.checkJob }] : CHECKS) {
    const verdict = blocker ? skip(`needs the ${blocker}`) : await attempt(check, client);
    if (check.vital && verdict.status === "fail") blocker = check.name;
    yield { name: check.name, ...verdict };
  }
  client.close();
}
