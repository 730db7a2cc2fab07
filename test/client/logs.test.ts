import { BerthClient } from "../../client/index.ts";
import { ControlPlane } from "../support/control-plane.ts";

test("logs say when earlier attempts are left out, and only then", async () => {
  const plane = await ControlPlane.with();
  const client = new BerthClient({
    config: { tenant: "lab" },
    store: plane.store,
    bucket: { list: async () => [] },
  });
  const notices = async () => {
    const told = [];
    for await (const chunk of client.logs("j", { onNotice: (message) => told.push(message) }))
      told.push(chunk);
    return told;
  };
  await plane.submit("j", { requeue: true });
  expect(await notices()).toEqual([]);
  await plane.end(plane.latest("j"), { cause: "lost", exitCode: null });
  expect(await notices()).toEqual([expect.stringMatching(/^this is attempt 2 of job j; .* is not shown$/)]);
  await plane.operate("Drain Host", { host: "a", reason: "repair" });
  await plane.end(plane.latest("j"), { cause: "lost", exitCode: null });
  expect(await notices()).toEqual([expect.stringMatching(/^job j has no attempt in place; /)]);
});

test("an earlier attempt's output is found under the host that ran it", async () => {
  const plane = await ControlPlane.with({ hosts: { a: {}, b: {} } });
  await plane.submit("j", { requeue: true, constraints: { hosts: ["b"] } });
  for (let lost = 0; lost < 2; lost++) await plane.end(plane.latest("j"), { cause: "lost", exitCode: null });
  const objects = new Map([
    ["lab/host=b/j/1.0/stderr.0000000000000000", "oops"],
    ["lab/host=b/j/1.0/stdout.0000000000000000", "one "],
    ["lab/host=b/j/1.0/stdout.0000000000000004", "two "],
    ["lab/host=b/j/10.0/stdout.0000000000000000", "another attempt's"],
  ]);
  const bucket = {
    list: async (prefix) =>
      [...objects]
        .filter(([key]) => key.startsWith(prefix))
        .map(([key, text]) => ({ key, bytes: text.length })),
    read: async (key) => Buffer.from(objects.get(key)),
  };
  const client = new BerthClient({ config: { tenant: "lab" }, store: plane.store, bucket });
  const output = async (options) => {
    const parts = [];
    for await (const { data } of client.logs("j", { ...options, onNotice: (text) => parts.push(text) }))
      parts.push(data);
    return parts.join("");
  };
  expect(await output({ attempt: 1 })).toBe("one two oops");
  expect(await output({ attempt: 1, stream: "stderr" })).toBe("oops");
  objects.set("lab/host=b/j/1.0/stdout.cut", "");
  expect(await output({ attempt: 1, stream: "stdout" })).toMatch(/^one two the output passed the cap/);
  expect(await output({ attempt: 2 })).toMatch(/^no output of attempt 2 of job j was found/);
  expect(await output({ attempt: 3 })).toBe("");
  await expect(output({ attempt: 4 })).rejects.toThrow("job j has had 3 attempts");
  // Format 1 kept no record of an earlier attempt's hosts.
  await plane.store.attempts.delete({ tenant: "lab", jobId: "j", attempt: 1 });
  expect(await output({ attempt: 1, stream: "stderr" })).toBe("oops");
});

test("following one attempt ends when the next begins", async () => {
  const plane = await ControlPlane.with();
  await plane.submit("j", { requeue: true });
  const bucket = {
    list: async (prefix, after) => (after ? [] : [{ key: `${prefix}0000000000000000`, bytes: 1 }]),
    read: async () => Buffer.from("x"),
  };
  const client = new BerthClient({ config: { tenant: "lab" }, store: plane.store, bucket });
  const attempts = [];
  for await (const { attempt } of client.logs("j", { attempt: 1, follow: true, stream: "stdout" })) {
    attempts.push(attempt);
    await plane.end(plane.latest("j"), { cause: "lost", exitCode: null });
  }
  expect([attempts, (await plane.status("j")).attempt]).toEqual([[1], 2]);
});
