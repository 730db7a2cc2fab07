import { merge } from "../../../events/agent-config/overrides.ts";
import { CONFIG_VERSION } from "../../../events/agent-config/schema.ts";
import { type Condition, isNeverOn, type PerHostFlag } from "./per-host-flag.ts";

function nested(path: string, value: unknown): unknown {
  return path.split(".").reduceRight((inner, key) => ({ [key]: inner }), value);
}

/**
 * Turns "off everywhere except on these hosts" into "on for these hosts", which reads better. Null if it
 * cannot.
 */
function opposite([only, ...others]: PerHostFlag): Condition | null {
  if (!only || others.length > 0 || only.hosts || only.types || (only.exceptHosts && only.exceptTypes))
    return null;
  return only.exceptHosts ? { hosts: only.exceptHosts } : { types: only.exceptTypes };
}

/** An agent config being put together. Each key is set once, so the order of its overrides does not matter. */
export class ConfigDraft {
  private base: unknown = { version: CONFIG_VERSION };
  private readonly overrides = new Map<string, { condition: Condition; set: unknown }>();

  set(path: string, value: unknown): void {
    this.base = merge(this.base, nested(path, value));
  }

  /** Sets the key to `on` for the hosts where the flag is on, and to `off` for the rest. */
  choose(path: string, where: PerHostFlag, on: unknown = true, off: unknown = false): void {
    const turned = opposite(where);
    if (isNeverOn(where) || on === off) this.set(path, off);
    else {
      this.set(path, turned ? off : on);
      for (const condition of turned ? [turned] : where) {
        const key = JSON.stringify(condition);
        this.overrides.set(key, {
          condition,
          set: merge(this.overrides.get(key)?.set, nested(path, turned ? on : off)),
        });
      }
    }
  }

  get matchesTypes(): boolean {
    return [...this.overrides.values()].some(({ condition }) => condition.types ?? condition.exceptTypes);
  }

  finish(): unknown {
    const overrides = [...this.overrides.values()].map(({ condition, set }) => ({ ...condition, set }));
    return merge(this.base, overrides.length > 0 ? { overrides } : {});
  }
}
