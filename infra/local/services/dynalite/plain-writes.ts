// Checking and copying a write takes dynalite several times as long as making it. The few forms of write that Berth
// makes go straight to LevelDB here instead. Any other write, and any faulty one, is left to dynalite.
import * as z from "zod";
import { TABLE_LAYOUT } from "../../../../store/layout.ts";
import { ApiError } from "../api.ts";
import { indexArea, indexKey, itemArea, itemKey, Key, KeyText } from "./keys.ts";
import type { Callback, Level } from "./level.ts";
import type { PlainCall } from "./plain-reads.ts";

/** dynalite's lock on a table's items. Its own writes take it too. */
export type Lock = (key: string, held: (release: (done: Callback) => Callback) => void) => void;

/** Even at three bytes for each character, an item with this much data is within DynamoDB's limit. */
const MAX_DATA_LENGTH = 100_000;

const Whole = z.strictObject({ N: z.string().regex(/^[1-9]\d{0,14}$/) });
const Item = Key.extend({
  format: Whole,
  rev: Whole,
  writer: KeyText,
  data: z.union([
    z.strictObject({ S: z.string().max(MAX_DATA_LENGTH) }),
    z.strictObject({ B: z.base64().max(MAX_DATA_LENGTH) }),
  ]),
  listPk: KeyText.optional(),
  listSk: KeyText.optional(),
  [TABLE_LAYOUT.timeToLive]: Whole.optional(),
});
type Item = z.infer<typeof Item>;

const putItemIf = <T extends z.ZodObject>(previous: string, ExpressionAttributeValues: T) =>
  z.strictObject({
    TableName: z.string(),
    Item,
    ConditionExpression: z.literal(`${previous} OR writer = :writer`),
    ExpressionAttributeValues,
  });
const PutItem = z.discriminatedUnion("ConditionExpression", [
  putItemIf("attribute_not_exists(pk)", z.strictObject({ ":writer": KeyText })),
  putItemIf("rev = :previous", z.strictObject({ ":writer": KeyText, ":previous": Whole })),
]);
const Request = z.union([
  z.strictObject({ DeleteRequest: z.strictObject({ Key }) }),
  z.strictObject({ PutRequest: z.strictObject({ Item }) }),
]);
const BatchWriteItem = z.strictObject({
  RequestItems: z.record(z.string(), z.array(Request).min(1).max(25)),
});

/** An item that dynalite wrote may lack any attribute but its keys. */
type Stored = Key & Partial<Item>;

interface Write {
  key: string;
  /** Undefined deletes it. */
  item: Item | undefined;
  isAllowed?(stored: Stored | undefined): boolean;
}

function indexRowOf(item: Stored | undefined) {
  if (!item?.listPk || !item.listSk) return undefined;
  const { pk, sk, listPk, listSk } = item;
  return { key: indexKey({ pk: listPk, sk: listSk }, item), value: { listPk, listSk, pk, sk } };
}

/** `lockOf` gives nothing for a table that is not known to exist. Every table here has Berth's layout. */
export function plainWrites(level: Level, lockOf: (table: string) => Lock | undefined) {
  const change = (table: string, { key, item, isAllowed }: Write, done: Callback) => {
    const stored = level.getSync(itemArea(table) + key) as Stored | undefined;
    if (isAllowed && !isAllowed(stored))
      return done(new ApiError("ConditionalCheckFailedException", "The conditional request failed"));
    if (stored?.listPk?.S !== item?.listPk?.S || stored?.listSk?.S !== item?.listSk?.S) {
      const [before, after] = [indexRowOf(stored), indexRowOf(item)];
      // These join the item's batch.
      if (before) level.del(indexArea(table) + before.key, () => {});
      if (after) level.put(indexArea(table) + after.key, after.value, () => {});
    }
    if (item) level.put(itemArea(table) + key, item, done);
    else level.del(itemArea(table) + key, done);
  };

  const write = (table: string, lock: Lock, wanted: Write) =>
    new Promise<void>((resolve, reject) =>
      lock(wanted.key, (release) => {
        const done = release((error) => (error ? reject(error) : resolve()));
        try {
          change(table, wanted, done);
        } catch (error) {
          done(error);
        }
      }),
    );

  const putItem: PlainCall = async (input) => {
    const put = PutItem.safeParse(input).data;
    const lock = put && lockOf(put.TableName);
    if (!put || !lock) return undefined;
    const values = put.ExpressionAttributeValues;
    const isAllowed = (stored: Stored | undefined) =>
      (":previous" in values ? stored?.rev?.N === values[":previous"].N : !stored) ||
      stored?.writer?.S === values[":writer"].S;
    await write(put.TableName, lock, { key: itemKey(put.Item), item: put.Item, isAllowed });
    return "{}";
  };

  const batchWriteItem: PlainCall = async (input) => {
    const [first, ...others] = Object.entries(BatchWriteItem.safeParse(input).data?.RequestItems ?? {});
    const lock = first && others.length === 0 && lockOf(first[0]);
    if (!lock) return undefined;
    const writes = first[1].map((request) =>
      "PutRequest" in request
        ? { key: itemKey(request.PutRequest.Item), item: request.PutRequest.Item }
        : { key: itemKey(request.DeleteRequest.Key), item: undefined },
    );
    if (new Set(writes.map(({ key }) => key)).size < writes.length) return undefined;
    await Promise.all(writes.map((wanted) => write(first[0], lock, wanted)));
    return '{"UnprocessedItems":{}}';
  };

  return { PutItem: putItem, BatchWriteItem: batchWriteItem };
}
