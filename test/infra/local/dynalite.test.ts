import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { jest } from "@jest/globals";
import { tableDefinition } from "../../../functions/aws/dynamo-table.ts";
import { openDynalite } from "../../../infra/local/services/dynalite.ts";
import { eventually } from "../../support/cluster.ts";

const { AbstractLevel } = createRequire(import.meta.url)("abstract-level");

test("a query closes its iterator, whether it reads to the end or stops at its limit", async () => {
  const directory = mkdtempSync(join(tmpdir(), "berth-dynalite-"));
  try {
    const operations = await openDynalite(directory);
    const call = (name, input) => operations.get(name)({ TableName: "jobs", ...input });
    await call("CreateTable", tableDefinition("jobs"));
    await eventually("the table", async () => (await call("DescribeTable")).Table.TableStatus === "ACTIVE");
    for (const sk of "abcde") await call("PutItem", { Item: { pk: { S: "p" }, sk: { S: sk } } });

    const [opened, closed] = ["attachResource", "detachResource"].map(
      (name) => jest.spyOn(AbstractLevel.prototype, name).mock.calls,
    );
    const query = { KeyConditionExpression: "pk = :pk", ExpressionAttributeValues: { ":pk": { S: "p" } } };
    expect((await call("Query", query)).Count).toBe(5);
    expect((await call("Query", { ...query, Limit: 2 })).Count).toBe(2);
    expect(opened.length).toBeGreaterThan(0);
    await eventually("the iterators to close", () => opened.every(([one]) => closed.flat().includes(one)));
  } finally {
    rmSync(directory, { recursive: true });
  }
});
