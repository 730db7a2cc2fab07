import fc from "fast-check";
import { addTo, numbersIn, removeFrom, sizeOf } from "../../shared/range-set.ts";

test("it holds what a Set would, in the fewest ranges", () => {
  const step = fc.tuple(fc.boolean(), fc.nat(30), fc.nat(4));
  const property = fc.property(fc.array(step, { maxLength: 40 }), (steps) => {
    const [ranges, plain] = [[], new Set()];
    for (const [adds, first, more] of steps) {
      if (adds) {
        addTo(ranges, first, first + more);
        for (let number = first; number <= first + more; number++) plain.add(number);
      } else expect(removeFrom(ranges, first)).toBe(plain.delete(first));
    }
    expect(numbersIn(ranges)).toEqual([...plain].sort((a, b) => a - b));
    expect(sizeOf(ranges)).toBe(plain.size);
    expect(ranges).toHaveLength([...plain].filter((number) => !plain.has(number - 1)).length);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
