import fc from "fast-check";
import { formatIdList, parseIdList } from "../../shared/id-list.ts";
import { FUZZ, readOrRefused, textFrom } from "../support/fuzz.ts";

const sorted = (ids) => [...new Set(ids)].sort((a, b) => a - b);

test.each([
  ["0-3,8\n", [0, 1, 2, 3, 8]],
  ["72,33,0-2", [0, 1, 2, 33, 72]],
  ["1-4,2-3,4-5", [1, 2, 3, 4, 5]],
  ["\n", []],
])("reads %j", (text, ids) => expect(parseIdList(text)).toEqual(ids));

test.each(["3-1", "1,,2", "a", "-1", "1-", "0-99999999999"])("refuses %j", (text) => {
  expect(() => parseIdList(text)).toThrow(/not a list of ids|above 65535/);
});

test("writes runs as ranges, and reads back what it writes", () => {
  expect(formatIdList([8, 0, 2, 1, 10, 11, 1])).toBe("0-2,8,10-11");
  const again = fc.property(fc.array(fc.nat(70)), (ids) => {
    expect(parseIdList(formatIdList(ids))).toEqual(sorted(ids));
  });
  fc.assert(again, FUZZ);
});

test("any text gives sorted distinct ids or a refusal", () => {
  const sound = fc.property(textFrom(["0", "1", "7", "-", ",", " "], 6), (text) => {
    const ids = readOrRefused(() => parseIdList(text)) ?? [];
    expect(ids.every((id, index) => Number.isInteger(id) && id > (ids[index - 1] ?? -1))).toBe(true);
  });
  fc.assert(sound, FUZZ);
});
