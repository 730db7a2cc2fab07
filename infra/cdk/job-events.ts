import { Lazy } from "aws-cdk-lib";
import type { EventPattern, IRuleTarget } from "aws-cdk-lib/aws-events";
import { PolicyStatement, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import type { NoticeType } from "../../events/notices.ts";
import { SCHEDULER_SOURCE } from "../../events/routing.ts";
import type { JobState } from "../../shared/job-state.ts";

/** An event must match every field that is given. */
export interface JobEventFilter {
  states?: JobState[];
  tenants?: string[];
  pools?: string[];
  namePrefix?: string;
}

export function jobEventPattern(filter: JobEventFilter): EventPattern {
  const { states, tenants, pools, namePrefix, ...unknown } = filter;
  const [stray] = Object.keys(unknown);
  // A misspelt field would otherwise hand the target every tenant's events.
  if (stray) throw new Error(`a job event filter has states, tenants, pools and namePrefix, not "${stray}"`);
  const name = namePrefix ? [{ prefix: namePrefix }] : undefined;
  const fields = Object.entries({ state: states, tenant: tenants, pool: pools, name }).filter(
    ([, any]) => any,
  );
  const empty = fields.find(([, any]) => any?.length === 0);
  if (empty) throw new Error(`a job event filter with an empty list of ${empty[0]}s matches nothing`);
  return {
    source: [SCHEDULER_SOURCE],
    detailType: ["Job State Changed" satisfies NoticeType],
    ...(fields.length > 0 && { detail: Object.fromEntries(fields) }),
  };
}

/** EventBridge drops what it cannot deliver, so a target with no dead-letter queue gets this one. */
export function deadLettersIn(queue: IQueue): (target: IRuleTarget) => IRuleTarget {
  const rules: string[] = [];
  // One statement names all the rules, since SQS refuses a policy with more than 20.
  const statement = new PolicyStatement({
    principals: [new ServicePrincipal("events.amazonaws.com")],
    actions: ["sqs:SendMessage"],
    resources: [queue.queueArn],
    conditions: { ArnEquals: { "aws:SourceArn": Lazy.list({ produce: () => rules }) } },
  });
  return (target) => ({
    bind(rule, id) {
      const config = target.bind(rule, id);
      if (config.deadLetterConfig) return config;
      if (rules.length === 0) queue.addToResourcePolicy(statement);
      rules.push(rule.ruleRef.ruleArn);
      return { ...config, deadLetterConfig: { arn: queue.queueArn } };
    },
  });
}
