import { arraySize, hasIndex, indexAt, JobArray, parseTaskId, taskId } from "../../shared/job-array.ts";

const array = JobArray.parse({
  ranges: [
    { first: 0, last: 2 },
    { first: 10, last: 21, step: 5 },
  ],
});

test("size, positions and membership agree", () => {
  const indexes = [0, 1, 2, 10, 15, 20];
  expect(Array.from({ length: arraySize(array) }, (_, position) => indexAt(array, position))).toEqual(
    indexes,
  );
  expect(Array.from({ length: 30 }, (_, index) => index).filter((index) => hasIndex(array, index))).toEqual(
    indexes,
  );
  expect(() => indexAt(array, 6)).toThrow(RangeError);
});

test.each([
  [[{ first: 3, last: 1 }], /must rise/],
  [
    [
      { first: 1, last: 5 },
      { first: 5, last: 9 },
    ],
    /overlap/,
  ],
  [[{ first: 0, last: 1_000_000 }], /limit of 1000000 tasks/],
])("refuses %j", (ranges, why) => expect(() => JobArray.parse({ ranges })).toThrow(why));

test("a task's id names its array and index", () => {
  expect(parseTaskId(taskId("a-1", 0))).toEqual({ arrayId: "a-1", index: 0 });
  expect(parseTaskId("a-1")).toBeNull();
});
