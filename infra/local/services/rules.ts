import * as z from "zod";
import { AWS_ACCOUNT, BUS, queueArn, REGION } from "../names.ts";
import { readJson, writePrivateJson } from "../private-files.ts";
import { ApiError, type ApiRequest, actionOf, inputOf, unsupported } from "./api.ts";
import { matches, Pattern } from "./event-pattern.ts";

const Name = z.string().regex(/^[\w.-]{1,64}$/);
const Target = z.strictObject({
  Id: Name,
  Arn: z.string().startsWith(queueArn(""), { error: "must be a queue of this cluster" }),
  SqsParameters: z.object({ MessageGroupId: z.string() }).optional(),
});
export type Target = z.infer<typeof Target>;
const Rule = z.object({ name: Name, pattern: Pattern, enabled: z.boolean(), targets: z.array(Target) });
type Rule = z.infer<typeof Rule>;
const RulesFile = z.object({ version: z.literal(1), rules: z.array(Rule) });

const OnBus = z.object({
  EventBusName: z.literal(BUS, { error: `the local cluster's one bus is "${BUS}"` }),
});
const PutRule = OnBus.extend({ Name, EventPattern: z.string().max(4096), State: z.string().optional() });
const OfRule = OnBus.extend({ Rule: Name });

function parsePattern(text: string): Pattern {
  try {
    return Pattern.parse(JSON.parse(text));
  } catch {
    const known = "exact values, prefix, suffix, exists and anything-but";
    throw new ApiError("InvalidEventPatternException", `a local rule's pattern is JSON that uses ${known}`);
  }
}

function described({ name, pattern, enabled }: Rule) {
  return {
    Name: name,
    Arn: `arn:aws:events:${REGION}:${AWS_ACCOUNT}:rule/${BUS}/${name}`,
    EventBusName: BUS,
    EventPattern: JSON.stringify(pattern),
    State: enabled ? "ENABLED" : "DISABLED",
  };
}

/** Subscribers' rules, each of which sends events to queues. They outlive a restart. */
export class Rules {
  private readonly rules: Map<string, Rule>;

  constructor(private readonly file: string) {
    this.rules = new Map(readJson(file, RulesFile)?.rules.map((rule) => [rule.name, rule]));
  }

  targetsOf(event: unknown): Target[] {
    return [...this.rules.values()].flatMap((rule) =>
      rule.enabled && matches(rule.pattern, event) ? rule.targets : [],
    );
  }

  call(request: ApiRequest): object {
    switch (actionOf(request)) {
      case "PutRule": {
        const { Name: name, EventPattern, State } = inputOf(request, PutRule);
        const targets = this.rules.get(name)?.targets ?? [];
        const rule = { name, pattern: parsePattern(EventPattern), enabled: State !== "DISABLED", targets };
        this.rules.set(name, rule);
        return this.saved({ RuleArn: described(rule).Arn });
      }
      case "DeleteRule":
        this.rules.delete(inputOf(request, OnBus.extend({ Name })).Name);
        return this.saved({});
      case "PutTargets": {
        const input = inputOf(request, OfRule.extend({ Targets: z.array(Target) }));
        return this.retarget(
          input.Rule,
          input.Targets.map(({ Id }) => Id),
          input.Targets,
        );
      }
      case "RemoveTargets": {
        const input = inputOf(request, OfRule.extend({ Ids: z.array(Name) }));
        return this.retarget(input.Rule, input.Ids, []);
      }
      case "ListRules":
        return { Rules: [...this.rules.values()].map(described) };
      case "ListTargetsByRule":
        return { Targets: this.named(inputOf(request, OfRule).Rule).targets };
      default:
        throw unsupported(`EventBridge's ${actionOf(request)}`);
    }
  }

  private named(name: string): Rule {
    const rule = this.rules.get(name);
    if (!rule) throw new ApiError("ResourceNotFoundException", `there is no rule ${name}`);
    return rule;
  }

  private retarget(name: string, removed: string[], added: Target[]) {
    const rule = this.named(name);
    rule.targets = [...rule.targets.filter(({ Id }) => !removed.includes(Id)), ...added];
    return this.saved({ FailedEntryCount: 0, FailedEntries: [] });
  }

  private saved(answer: object): object {
    writePrivateJson(this.file, { version: 1, rules: [...this.rules.values()] });
    return answer;
  }
}
