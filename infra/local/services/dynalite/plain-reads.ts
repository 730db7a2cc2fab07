// dynalite parses, measures and copies every item that it reads, and a listing reads thousands. The few forms of
// read that Berth makes are answered here instead, with the JSON text that LevelDB holds. Any other read, and any
// faulty one, is left to dynalite.
import * as z from "zod";
import { MiB } from "../../../../shared/units.ts";
import { TABLE_LAYOUT } from "../../../../store/layout.ts";
import { hex, indexArea, itemArea, itemKey, Key, KeyText, partition } from "./keys.ts";
import type { Level } from "./level.ts";

/** Gives the body of the answer, or undefined if dynalite must answer. */
export type PlainCall = (input: unknown) => Promise<string | undefined>;

const INDEX = TABLE_LAYOUT.listingIndex;
const MAX_ANSWER_BYTES = MiB;
const MAX_QUERY_ITEMS = 5000;
const AS_TEXT = { valueEncoding: "utf8" } as const;

const ConsistentRead = z.boolean().optional();
const GetItem = z.strictObject({ TableName: z.string(), Key, ConsistentRead });
const BatchGetItem = z.strictObject({
  RequestItems: z.record(z.string(), z.strictObject({ Keys: z.array(Key).min(1).max(100), ConsistentRead })),
});
const Query = z.strictObject({
  TableName: z.string(),
  IndexName: z.literal(INDEX.name).optional(),
  ConsistentRead,
  ScanIndexForward: z.boolean().default(true),
  KeyConditionExpression: z.string(),
  ExpressionAttributeValues: z.strictObject({ ":pk": KeyText, ":before": KeyText.optional() }),
  Limit: z.int().min(1).max(MAX_QUERY_ITEMS).default(MAX_QUERY_ITEMS),
});

/** `isKnown` says whether a table is known to exist. Every table here has Berth's layout. */
export function plainReads(level: Level, isKnown: (table: string) => boolean) {
  const getItem: PlainCall = async (input) => {
    const read = GetItem.safeParse(input).data;
    if (!read || !isKnown(read.TableName)) return undefined;
    const item = level.getSync(itemArea(read.TableName) + itemKey(read.Key), AS_TEXT);
    return item ? `{"Item":${item}}` : "{}";
  };

  const batchGetItem: PlainCall = async (input) => {
    const [first, ...others] = Object.entries(BatchGetItem.safeParse(input).data?.RequestItems ?? {});
    if (!first || others.length > 0 || !isKnown(first[0])) return undefined;
    const [table, { Keys }] = first;
    const wanted = Keys.map((key) => itemArea(table) + itemKey(key));
    if (new Set(wanted).size < wanted.length) return undefined;
    const items = wanted.flatMap((key) => level.getSync(key, AS_TEXT) ?? []).join();
    if (items.length > MAX_ANSWER_BYTES) return undefined;
    return `{"Responses":{${JSON.stringify(table)}:[${items}]},"UnprocessedKeys":{}}`;
  };

  const query: PlainCall = async (input) => {
    const read = Query.safeParse(input).data;
    if (!read || !isKnown(read.TableName) || (read.IndexName && read.ConsistentRead)) return undefined;
    const { ":pk": pk, ":before": before } = read.ExpressionAttributeValues;
    const { partitionKey, sortKey } = read.IndexName ? INDEX : TABLE_LAYOUT;
    const condition = `${partitionKey} = :pk${before ? ` AND ${sortKey} < :before` : ""}`;
    if (read.KeyConditionExpression !== condition) return undefined;
    const start = (read.IndexName ? indexArea : itemArea)(read.TableName) + partition(pk.S);
    const range = { gte: start, lt: start + (before ? `${hex(before.S)}/` : "~"), limit: read.Limit };
    const items = await level
      .values({ ...range, reverse: !read.ScanIndexForward, highWaterMarkBytes: MAX_ANSWER_BYTES, ...AS_TEXT })
      .all();
    const text = items.join();
    if (text.length > MAX_ANSWER_BYTES) return undefined;
    const last = JSON.parse(items[read.Limit - 1] ?? "null");
    const lastKey = last && {
      pk: last.pk,
      sk: last.sk,
      [partitionKey]: last[partitionKey],
      [sortKey]: last[sortKey],
    };
    const more = lastKey ? `,"LastEvaluatedKey":${JSON.stringify(lastKey)}` : "";
    return `{"Items":[${text}],"Count":${items.length},"ScannedCount":${items.length}${more}}`;
  };

  return { GetItem: getItem, BatchGetItem: batchGetItem, Query: query };
}
