import fc from "fast-check";
import { LogCursor } from "../../client/log-cursor.ts";
import { logChunkKey } from "../../events/connection.ts";

const PREFIX = "t/host=h/j/1.0/stdout.";

function reader() {
  const objects = new Map();
  const cursor = new LogCursor(
    {
      list: async (_, after = "") =>
        [...objects.keys()]
          .sort()
          .flatMap((key) => (key > after ? [{ key, bytes: objects.get(key).length }] : [])),
      read: async (key) => objects.get(key),
    },
    PREFIX,
  );
  const ship = (offset, text) => objects.set(logChunkKey(PREFIX, offset), Buffer.from(text));
  async function read(skipGaps = false) {
    await cursor.look();
    let text = "";
    for (let pieces = await cursor.next(skipGaps); pieces.length > 0; pieces = await cursor.next(skipGaps)) {
      for (const { missing, data } of pieces) text += "?".repeat(missing) + Buffer.from(data);
    }
    return text;
  }
  return { objects, ship, read };
}

test("waits at a gap, and counts it once nothing more will come", async () => {
  const { ship, read } = reader();
  ship(0, "ab");
  ship(4, "ef");
  ship(9, "j");
  expect(await read()).toBe("ab");
  ship(2, "cd");
  expect(await read()).toBe("cdef");
  expect(await read(true)).toBe("???j");
});

test("ignores a key that is not a chunk's", async () => {
  const { objects, ship, read } = reader();
  ship(0, "ab");
  objects.set(`${logChunkKey(PREFIX, 2)}/host=other/x`, Buffer.from("forged"));
  expect(await read()).toBe("ab");
});

test("reads each byte once, however the last chunk is written again", async () => {
  const step = fc.record({ text: fc.string({ minLength: 1 }), again: fc.boolean(), look: fc.boolean() });
  const once = fc.asyncProperty(fc.array(step, { maxLength: 40, size: "max" }), async (steps) => {
    const { ship, read } = reader();
    let [written, seen, start] = ["", "", 0];
    for (const { text, again, look } of steps) {
      if (!again) start = written.length;
      written += text;
      ship(start, written.slice(start));
      if (look) seen += await read();
    }
    expect(seen + (await read())).toBe(written);
  });
  await fc.assert(once, { seed: 1 });
});
