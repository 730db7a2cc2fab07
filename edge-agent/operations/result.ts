import type { OperationResult } from "../../events/operations.ts";
import { LIMITS } from "../../shared/limits.ts";
import { redact, shorten } from "../../shared/text.ts";

export type ResultItem = OperationResult["items"][number];

const reason = (text: string) => shorten(redact(text), LIMITS.reasonLength);

export function succeeded(id: string, outcome: string, detail: string | null = null): ResultItem {
  return { id, ok: true, outcome, detail: detail && reason(detail) };
}

export function failed(id: string, outcome: string, detail: string): ResultItem {
  return { id, ok: false, outcome, detail: reason(detail) };
}

export function resultOf(items: ResultItem[]): OperationResult {
  return { ok: items.every((item) => item.ok), error: null, items };
}

export function failure(error: string): OperationResult {
  return { ok: false, error: reason(error), items: [] };
}
