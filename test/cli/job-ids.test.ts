import { expandIds } from "../../cli/job-ids.ts";
import { BerthClient } from "../../client/index.ts";
import { parseArray } from "../../client/job-input/array.ts";
import { ControlPlane } from "../support/control-plane.ts";

let client;
beforeAll(async () => {
  const plane = await ControlPlane.with();
  client = new BerthClient({ config: { tenant: "lab" }, store: plane.store });
  await plane.submit("odd", { hold: true, array: parseArray("1-99999:2") });
  await plane.submit("one", { hold: true });
});

test.each([
  [["odd_[3-7]"], ["odd_3", "odd_5", "odd_7"]],
  [
    ["odd_[1,9-11%2],one", "odd_5"],
    ["odd_1", "odd_9", "odd_11", "one", "odd_5"],
  ],
  [["odd_[99999-200000]"], ["odd_99999"]],
  [[""], [""]],
])("%j names %j", async (words, ids) => {
  expect(await expandIds(client, words)).toEqual(ids);
});

test.each([
  ["odd_[2]", /names no task/],
  ["odd_[4-3]", /runs backwards/],
  ["odd_[1-99999]", /limit of 10000 tasks/],
  ["one_[1]", /not an array/],
  ["typo_[1]", /no job typo/],
])("%s is refused", async (word, message) => {
  await expect(expandIds(client, [word])).rejects.toThrow(message);
});
