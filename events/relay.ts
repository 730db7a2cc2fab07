// A client inside a job may have no AWS credentials. Its agent then carries its calls to the reports function, and
// the answers back. The agent does not unpack either.
import { deflateRawSync, inflateRawSync } from "node:zlib";
import * as z from "zod";
import { LIMITS } from "../shared/limits.ts";
import { onFirstUse } from "../shared/on-first-use.ts";

const Partition = z.string().min(1).max(1024);
const Key = z.object({ pk: Partition, sk: z.string().min(1).max(1024) });
const Range = onFirstUse(() =>
  z.object({ before: z.string().min(1).max(1024).optional(), limit: z.int().min(1).optional() }),
);

/** A read of the table, or a request such as a client puts on the bus. */
export const RelayedCall = onFirstUse(() =>
  z.discriminatedUnion("call", [
    z.object({ call: z.literal("get"), keys: z.array(Key).max(LIMITS.relayedKeys) }),
    z.object({ call: z.literal("query"), pk: Partition, range: Range.optional() }),
    z.object({
      call: z.literal("list"),
      pk: Partition,
      range: Range.extend({ limit: z.int().min(1).max(LIMITS.relayedListing) }),
    }),
    z.object({ call: z.literal("put"), type: z.string().max(64), detail: z.unknown() }),
  ]),
);
export type RelayedCall = z.infer<typeof RelayedCall>;

export const RelayedCalls = z.array(RelayedCall).min(1).max(LIMITS.relayedCalls);

/** `refused` means that asking again cannot help, and `failed` that it may. */
export const RelayedAnswer = onFirstUse(() =>
  z.union([
    z.object({ results: z.array(z.union([z.array(z.unknown()), z.object({ denied: z.string() })])) }),
    z.object({ tooLarge: z.literal(true) }),
    z.object({ refused: z.string() }),
    z.object({ failed: z.string() }),
  ]),
);
export type RelayedAnswer = z.infer<typeof RelayedAnswer>;

/** `RelayedCalls`, as `pack` gives them. */
export const PackedCalls = z.string().max(LIMITS.relayedCallBytes);

export function pack(value: unknown): string {
  return deflateRawSync(JSON.stringify(value), { level: 3 }).toString("base64");
}

export function unpack(text: string, maxBytes: number): unknown {
  return JSON.parse(inflateRawSync(Buffer.from(text, "base64"), { maxOutputLength: maxBytes }).toString());
}
