import { resolveMemory } from "../../shared/memory-rules.ts";

test.each([
  [{ memoryBytes: 4, swapBytes: 2 }, [4, 2]],
  [{ memoryBytes: 4, vmemBytes: 6 }, [4, 2]],
  [{ swapBytes: 2, vmemBytes: 6 }, [4, 2]],
  [{ vmemBytes: 6 }, [6, 0]],
  [{ memoryBytes: 4 }, [4, null]],
  [{ swapBytes: 0 }, [null, 0]],
  [{}, [null, null]],
])("a request of %j has mem and swap %j", (named, [memoryBytes, swapBytes]) => {
  expect(resolveMemory(named)).toEqual({ memoryBytes, swapBytes });
});

test.each([
  [{ swapBytes: 5 }, [4, 5]],
  [{ vmemBytes: 10 }, [4, 6]],
  [{ memoryBytes: 5 }, [5, 1]],
  [{ memoryBytes: 9, swapBytes: 2 }, [9, 2]],
])("changing mem 4 and swap 2 by %j gives %j", (named, [memoryBytes, swapBytes]) => {
  expect(resolveMemory(named, { memoryBytes: 4, swapBytes: 2 })).toEqual({ memoryBytes, swapBytes });
});

test("a job that never named swap can have its mem raised", () => {
  expect(resolveMemory({ memoryBytes: 9 }, { memoryBytes: 4, swapBytes: null })).toEqual({
    memoryBytes: 9,
    swapBytes: null,
  });
});

test.each([
  [{ memoryBytes: 4, swapBytes: 2, vmemBytes: 6 }, /all named/],
  [{ memoryBytes: 4, vmemBytes: 3 }, /vmem \(3 B\) is below mem \(4 B\)/],
  [{ swapBytes: 6, vmemBytes: 6 }, /leaves no memory/],
])("refuses %j", (named, why) => expect(() => resolveMemory(named)).toThrow(why));
