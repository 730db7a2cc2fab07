import fc from "fast-check";
import { copyOf, isSame } from "../../shared/plain-data.ts";

test("a copy is the same, and shares nothing", () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const original = { list: [value] };
      const copy = copyOf(original);
      expect([isSame(copy, original), JSON.stringify(copy)]).toEqual([true, JSON.stringify(original)]);
      copy.list.push(1);
      expect(isSame(copy, original)).toBe(false);
    }),
    { seed: 1 },
  );
});

test.each([
  [{ a: 1, b: 2 }, { b: 2, a: 1 }, true],
  [{ a: null }, { b: null }, false],
  [[1, 2], [2, 1], false],
  [[], {}, false],
  [null, {}, false],
])("%j and %j: %s", (a, b, same) => expect(isSame(a, b)).toBe(same));
