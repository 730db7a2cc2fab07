import { Globs, type Override } from "../../../events/agent-config/schema.ts";

export type Condition = Omit<Override, "set">;

/**
 * A boolean that may differ from host to host, as the conditions under which it is off. In this form, two
 * switches are both on exactly where their joined lists say so.
 */
export type Switch = readonly Condition[];

export const ON: Switch = [];
export const OFF: Switch = [{}];

export function isNeverOn(value: Switch): boolean {
  return value.some((condition) => Object.keys(condition).length === 0);
}

/** Reads `host in: gpu*, login1` and `vntype not in: bigmem`. Null for any other text. */
export function parseSwitch(text: string): Switch | null {
  const match = /^\s*(host|vntype)\s+(not\s+)?in\s*:(.*)$/is.exec(text);
  if (!match) return null;
  const [, subject = "", negated, list = ""] = match;
  const globs = list
    .split(",")
    .map((glob) => glob.trim())
    .filter(Boolean);
  if (globs.length > 0 && !Globs.safeParse(globs).success) return null;
  if (globs.length === 0) return negated ? ON : OFF;
  if (subject.toLowerCase() === "host") return [negated ? { hosts: globs } : { exceptHosts: globs }];
  return [negated ? { types: globs } : { exceptTypes: globs }];
}

export interface HostLists {
  excludeHosts: string[];
  excludeTypes: string[];
  includeHosts: string[];
  onlyHosts: string[];
}

/** The hook's order: the exclusions, then `include_hosts` over them, and `run_only_on_hosts` last. */
export function withHostLists(enabled: Switch, lists: HostLists): Switch {
  const { excludeHosts, excludeTypes, includeHosts, onlyHosts } = lists;
  const excluded: Condition[] = [
    ...enabled,
    ...(excludeHosts.length > 0 ? [{ hosts: excludeHosts }] : []),
    ...(excludeTypes.length > 0 ? [{ types: excludeTypes }] : []),
  ];
  const spare = (condition: Condition) =>
    includeHosts.length > 0
      ? { ...condition, exceptHosts: [...(condition.exceptHosts ?? []), ...includeHosts] }
      : condition;
  return [...excluded.map(spare), ...(onlyHosts.length > 0 ? [{ exceptHosts: onlyHosts }] : [])];
}
