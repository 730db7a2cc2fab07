import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { jest } from "@jest/globals";
import fc from "fast-check";
import { openDynalite } from "../../../../infra/local/services/dynalite/operations.ts";
import { tableDefinition } from "../../../../store/dynamo-table.ts";
import { eventually } from "../../../support/cluster.ts";

const { AbstractLevel } = createRequire(import.meta.url)("abstract-level");

const directory = mkdtempSync(join(tmpdir(), "berth-dynalite-"));
let operations;
let plainCalls;
beforeAll(async () => {
  ({ operations, plainCalls } = await openDynalite(join(directory, "table")));
});
afterAll(() => rmSync(directory, { recursive: true }));

/** Gives a function that calls an operation on the new table. */
async function createTable(TableName) {
  const call = (name, input) => operations.get(name)({ TableName, ...input });
  await call("CreateTable", tableDefinition(TableName));
  await eventually("the table", async () => (await call("DescribeTable")).Table.TableStatus === "ACTIVE");
  return call;
}

const key = (sk) => ({ pk: { S: "p" }, sk: { S: sk } });
const outcomeOf = (call) =>
  call.then(
    () => "done",
    ({ body }) => body.__type.split("#")[1],
  );

test("a query closes its iterator, whether it reads to the end or stops at its limit", async () => {
  const call = await createTable("queries");
  for (const sk of "abcde") await call("PutItem", { Item: key(sk) });

  const [opened, closed] = ["attachResource", "detachResource"].map(
    (name) => jest.spyOn(AbstractLevel.prototype, name).mock.calls,
  );
  const query = { KeyConditionExpression: "pk = :pk", ExpressionAttributeValues: { ":pk": { S: "p" } } };
  expect((await call("Query", query)).Count).toBe(5);
  expect((await call("Query", { ...query, Limit: 2 })).Count).toBe(2);
  expect(opened.length).toBeGreaterThan(0);
  await eventually("the iterators to close", () => opened.every(([one]) => closed.flat().includes(one)));
});

test("a table that was in use takes no item once it is deleted", async () => {
  const call = await createTable("deleted");
  await call("PutItem", { Item: key("a") });
  await call("DeleteTable");
  expect(await outcomeOf(call("PutItem", { Item: key("b") }))).toBe("ResourceNotFoundException");
});

describe("a plain read", () => {
  const TableName = "plain";
  const ownKey = (sk) => ({ pk: { S: "pé" }, sk: { S: sk } });
  const batch = (Keys) => ({ RequestItems: { [TableName]: { Keys, ConsistentRead: true } } });
  const query = (KeyConditionExpression, values, more) => ({
    TableName,
    KeyConditionExpression,
    ExpressionAttributeValues: Object.fromEntries(Object.entries(values).map(([name, S]) => [name, { S }])),
    ...more,
  });
  const backwards = { IndexName: "listing", ScanIndexForward: false };
  /** A batch's items come in no order. */
  const tidy = (answer) => {
    answer.Responses?.[TableName].sort((a, b) => a.sk.S.localeCompare(b.sk.S));
    return answer;
  };

  beforeAll(async () => {
    const call = await createTable(TableName);
    for (const sk of ["a", "ab", "b", "c", "ü"])
      await call("PutItem", {
        Item: { ...ownKey(sk), listPk: { S: "l" }, listSk: { S: `1#${sk}` }, data: { B: "AAEC" } },
      });
    await call("PutItem", { Item: key("a") });
  });

  test.each([
    ["GetItem", { TableName, Key: ownKey("ü"), ConsistentRead: true }],
    ["GetItem", { TableName, Key: ownKey("absent") }],
    ["BatchGetItem", batch(["a", "absent", "ü"].map(ownKey))],
    ["BatchGetItem", batch([ownKey("absent")])],
    ["Query", query("pk = :pk", { ":pk": "pé" })],
    ["Query", query("pk = :pk", { ":pk": "absent" })],
    ["Query", query("pk = :pk", { ":pk": "pé" }, { Limit: 2 })],
    ["Query", query("pk = :pk AND sk < :before", { ":pk": "pé", ":before": "ab" })],
    ["Query", query("listPk = :pk", { ":pk": "l" }, { ...backwards, Limit: 5 })],
    ["Query", query("listPk = :pk AND listSk < :before", { ":pk": "l", ":before": "1#b" }, backwards)],
  ])("answers %s %j as dynalite does", async (name, input) => {
    const expected = JSON.parse(JSON.stringify(await operations.get(name)(input)));
    expect(tidy(JSON.parse(await plainCalls.get(name)(input)))).toEqual(tidy(expected));
  });

  test.each([
    ["GetItem", { TableName: "absent", Key: ownKey("a") }],
    ["GetItem", { TableName, Key: ownKey("") }],
    ["GetItem", { TableName, Key: ownKey("a"), ProjectionExpression: "sk" }],
    ["BatchGetItem", batch(["a", "a"].map(ownKey))],
    ["BatchGetItem", batch(Array.from({ length: 101 }, (_, index) => ownKey(`${index}`)))],
    ["Query", query("listPk = :pk", { ":pk": "l" })],
    ["Query", query("listPk = :pk", { ":pk": "l" }, { ...backwards, ConsistentRead: true })],
  ])("leaves an unusual or faulty %s to dynalite (%#)", async (name, input) => {
    expect(await plainCalls.get(name)(input)).toBeUndefined();
  });
});

describe("a plain write", () => {
  const text = (...choices) => fc.constantFrom(...choices).map((S) => ({ S }));
  const whole = fc.constantFrom("1", "2").map((N) => ({ N }));
  const keyFields = { pk: text("p", "pé"), sk: text("a", "ü") };
  const item = fc.record(
    {
      ...keyFields,
      format: whole,
      rev: whole,
      writer: text("me", "you"),
      data: fc.constantFrom({ S: "" }, { S: "é" }, { B: "AAEC" }),
      listPk: text("l", "m"),
      listSk: text("1", "é"),
      expiresAt: whole,
    },
    { requiredKeys: ["pk", "sk", "format", "rev", "writer", "data"] },
  );
  const put = (Item, writer, previous) => (TableName) => [
    "PutItem",
    {
      TableName,
      Item,
      ConditionExpression: `${previous ? "rev = :previous" : "attribute_not_exists(pk)"} OR writer = :writer`,
      ExpressionAttributeValues: { ":writer": writer, ...(previous && { ":previous": previous }) },
    },
  ];
  const batch = (requests) => (table) => ["BatchWriteItem", { RequestItems: { [table]: requests } }];
  const request = fc.oneof(
    item.map((Item) => ({ PutRequest: { Item } })),
    fc.record(keyFields).map((Key) => ({ DeleteRequest: { Key } })),
  );
  const keyText = ({ PutRequest, DeleteRequest }) => {
    const { pk, sk } = PutRequest?.Item ?? DeleteRequest.Key;
    return `${pk.S} ${sk.S}`;
  };
  const write = fc.oneof(
    fc.tuple(item, text("me", "they"), fc.option(whole, { freq: 2 })).map((fields) => put(...fields)),
    fc.uniqueArray(request, { minLength: 1, maxLength: 3, selector: keyText }).map(batch),
  );
  const byDynalite = ([name, input]) => outcomeOf(operations.get(name)(input));
  const plainly = ([name, input]) =>
    plainCalls
      .get(name)(input)
      .then(
        (answer) => (answer ? "done" : "left to dynalite"),
        ({ code }) => code,
      );
  const contents = async (TableName) => {
    const scans = [{}, { IndexName: "listing" }].map((more) =>
      operations.get("Scan")({ TableName, ...more }),
    );
    return JSON.parse(JSON.stringify(await Promise.all(scans)));
  };
  const Item = { ...key("race"), format: { N: "1" }, rev: { N: "1" }, writer: { S: "me" }, data: { S: "" } };

  beforeAll(async () => {
    for (const name of ["mixed", "unmixed", "raced"]) await createTable(name);
    for (const name of ["mixed", "raced"]) await contents(name);
  });

  test("has the outcome of dynalite's own and leaves the same items and index, even in turns with it", () =>
    fc.assert(
      fc.asyncProperty(write, fc.boolean(), async (call, isPlain) => {
        expect(await (isPlain ? plainly : byDynalite)(call("mixed"))).toBe(await byDynalite(call("unmixed")));
        expect(await contents("mixed")).toEqual(await contents("unmixed"));
      }),
      { seed: 1, numRuns: 300, endOnFailure: true },
    ));

  test("wins a race for an item only alone, whichever way its rivals write", async () => {
    const outcomes = await Promise.all(
      [plainly, byDynalite, plainly, plainly].map((send, n) => {
        const writer = { S: `rival ${n}` };
        return send(put({ ...Item, writer }, writer)("raced"));
      }),
    );
    expect(outcomes.sort()).toEqual([...Array(3).fill("ConditionalCheckFailedException"), "done"]);
  });

  test.each([
    ["an absent table", put(Item, Item.writer)("absent")],
    ["a number to normalise", put({ ...Item, rev: { N: "07.0" } }, Item.writer)("raced")],
    [
      "an item that may be too large",
      put({ ...Item, data: { S: "x".repeat(200_000) } }, Item.writer)("raced"),
    ],
    ["faulty binary data", put({ ...Item, data: { B: "?" } }, Item.writer)("raced")],
    ["a key that comes twice", batch([{ PutRequest: { Item } }, { PutRequest: { Item } }])("raced")],
  ])("is left to dynalite with %s", async (_, call) => {
    expect(await plainly(call)).toBe("left to dynalite");
  });
});
