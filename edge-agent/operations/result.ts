import type { OperationResult } from "../../events/operations.ts";
import { LIMITS } from "../../shared/limits.ts";
import { redact, shorten } from "../../shared/text.ts";
import { KiB } from "../../shared/units.ts";

export type Item = OperationResult["items"][number];

/** A result must fit one event, and thousands of items may share one long error. */
const DETAIL_BUDGET_BYTES = 64 * KiB;

const reason = (text: string) => shorten(redact(text), LIMITS.reasonLength);

export function succeeded(id: string, outcome: string, detail: string | null = null): Item {
  return { id, ok: true, outcome, detail };
}

export function failed(id: string, outcome: string, detail: string): Item {
  return { id, ok: false, outcome, detail };
}

/** Past the budget an item keeps its outcome, and only a detail not yet given is kept. */
export function resultOf(items: readonly Item[]): OperationResult {
  const given = new Set<string>();
  let bytes = 0;
  const fitted = items.map((item) => {
    if (item.detail === null) return item;
    const detail = reason(item.detail);
    const size = Buffer.byteLength(JSON.stringify(detail));
    if (bytes + size > DETAIL_BUDGET_BYTES / (given.has(detail) ? 2 : 1)) return { ...item, detail: null };
    bytes += size;
    given.add(detail);
    return { ...item, detail };
  });
  return { ok: items.every((item) => item.ok), error: null, items: fitted };
}

export function failure(error: string): OperationResult {
  return { ok: false, error: reason(error), items: [] };
}
