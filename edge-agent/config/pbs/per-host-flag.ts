import { Globs, type Override } from "../../../events/agent-config/schema.ts";

export type Condition = Omit<Override, "set">;

/**
 * A boolean that may differ from host to host. It is kept as the list of conditions under which it is off, so
 * that the AND of two flags is simply their lists joined.
 */
export type PerHostFlag = readonly Condition[];

export const ON: PerHostFlag = [];
export const OFF: PerHostFlag = [{}];

export function isNeverOn(value: PerHostFlag): boolean {
  return value.some((condition) => Object.keys(condition).length === 0);
}

/** Reads `host in: gpu*, login1` and `vntype not in: bigmem`. Null for any other text. */
export function parsePerHostFlag(text: string): PerHostFlag | null {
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

/**
 * Applies the lists in the hook's order: first the exclusions, then `include_hosts`, then
 * `run_only_on_hosts`.
 */
export function withHostLists(enabled: PerHostFlag, lists: HostLists): PerHostFlag {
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
