import * as z from "zod";
import { onFirstUse } from "../../shared/on-first-use.ts";

const build = () => z.strictObject({ name: z.string().min(1), count: z.int().default(1) });

test("a schema is built once, and not by being made a part of another", () => {
  let builds = 0;
  const part = onFirstUse(() => {
    builds++;
    return build();
  });
  const whole = z.object({ one: part, many: z.array(part) });
  expect(builds).toBe(0);
  expect(whole.parse({ one: { name: "a" }, many: [{ name: "b", count: 2 }] })).toEqual({
    one: { name: "a", count: 1 },
    many: [{ name: "b", count: 2 }],
  });
  expect(builds).toBe(1);
});

test.each([
  ["faults", (schema) => schema.safeParse({ name: "", more: 1 }).error.issues],
  ["shape", (schema) => Object.keys(schema.shape)],
  ["class", (schema) => schema instanceof z.ZodObject],
  ["extension", (schema) => schema.extend({ more: z.int() }).parse({ name: "a", more: 2 })],
  ["compiled form", (schema) => z.compile(schema).parse({ name: "a" })],
  ["JSON Schema", (schema) => z.toJSONSchema(z.object({ own: schema }))],
  ["Standard Schema", (schema) => schema["~standard"].validate({ name: "a" })],
])("it has the same %s as one that is built at once", (_, use) => {
  expect(use(onFirstUse(build))).toEqual(use(build()));
});
