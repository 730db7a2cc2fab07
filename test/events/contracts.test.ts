import { readdirSync, readFileSync } from "node:fs";
import Ajv from "ajv/dist/2020.js";
import { hostQueueSuffix, logChunkKey, logChunkOffset, logPrefix } from "../../events/connection.ts";
import { CONTRACTS, jsonSchemas } from "../../events/json-schemas.ts";
import { senderOf } from "../../events/routing.ts";
import { projectRoot } from "../support/requires.ts";

const schemas = jsonSchemas();

test("the JSON Schema files are up to date (npm run schemas writes them)", () => {
  const folder = `${projectRoot}/events/schemas`;
  const stored = readdirSync(folder).map((name) => [
    name,
    JSON.parse(readFileSync(`${folder}/${name}`, "utf8")),
  ]);
  expect(Object.fromEntries(stored)).toEqual(Object.fromEntries(schemas));
});

test.each(CONTRACTS)(
  "$title: zod and an independent validator take its examples, and refuse another version",
  ({ title, schema, examples }) => {
    const validate = new Ajv({ strict: false }).compile(
      [...schemas.values()].find((each) => each.title === title),
    );
    for (const example of examples) {
      const verdicts = (value) => [schema.safeParse(value).success, validate(value)];
      expect(verdicts(example)).toEqual([true, true]);
      expect(verdicts(schema.parse(example))).toEqual([true, true]);
      expect(verdicts({ ...example, version: 2 })).toEqual([false, false]);
    }
    const types = schema.options?.map((option) => option.shape.type.value) ?? [undefined];
    expect(examples.map(({ type }) => type)).toEqual(types);
  },
);

test.each([
  ["berth.operator", { role: "operator" }],
  ["berth.tenant.operator", { role: "tenant", tenant: "operator" }],
  ["berth.tenant.a#b", null],
  ["berth.tenant.", null],
  ["berth.scheduler", null],
])("the source %s is %j", (source, sender) => expect(senderOf(source)).toEqual(sender));

test("each host gets a queue name of its own that SQS allows", () => {
  const hosts = ["a-b", "a.b", "a_b", `${"x".repeat(127)}1`, `${"x".repeat(127)}2`];
  const names = [...hosts, hostQueueSuffix("a.b")].map(hostQueueSuffix);
  expect(new Set(names).size).toBe(names.length);
  for (const name of names) expect(name).toMatch(/^[\w-]{1,50}$/);
});

test("a key that another host could write is no chunk of a log", () => {
  const prefix = logPrefix("a", { tenant: "t", jobId: "j", attempt: 1, member: 0 }, "stdout");
  expect(logChunkOffset(prefix, logChunkKey(prefix, 42))).toBe(42);
  expect(logChunkOffset(prefix, `${logChunkKey(prefix, 42)}/host=b/x`)).toBeNull();
});
