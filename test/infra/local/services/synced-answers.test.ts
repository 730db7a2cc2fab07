import { setImmediate as nextTurn } from "node:timers/promises";
import { jest } from "@jest/globals";
import { SyncedAnswers } from "../../../../infra/local/services/synced-answers.ts";

const READ_ITEM = "DynamoDB_20120810.GetItem";
const RECEIVE = "AmazonSQS.ReceiveMessage";

/** A service behind a disk that syncs only when the test says so. `log` has what was answered, in order. */
function setUp() {
  const disk = {};
  const synced = new Promise((resolve, reject) => Object.assign(disk, { resolve, reject }));
  const answers = new SyncedAnswers(() => synced);
  const log = [];
  const call = (wrap, name, target, body) =>
    answers[wrap](async () => ({ status: 200, headers: {}, body }))({
      headers: { "x-amz-target": target },
    }).then(() => log.push(name));
  return {
    disk,
    log,
    outside: (target, body = '{"Messages":[]}') => call("forOtherProcesses", target, target, body),
    handler: () => call("forHandlers", "handler", READ_ITEM, "{}"),
  };
}

beforeEach(() => jest.useFakeTimers({ doNotFake: ["setImmediate", "nextTick"] }));
afterEach(() => jest.useRealTimers());

test.each([READ_ITEM, RECEIVE])("%s is answered only once the table is on the disk", async (target) => {
  const { disk, log, outside } = setUp();
  const answered = outside(target);
  await nextTurn();
  expect(log).toEqual([]);
  disk.resolve();
  await answered;
  expect(log).toEqual([target]);
});

test("an empty read of a queue does not wait for the disk", async () => {
  const { log, outside } = setUp();
  await outside(RECEIVE, "{}");
  expect(log).toEqual([RECEIVE]);
});

test("a handler lets a message that waits for the disk go first", async () => {
  const { disk, log, outside, handler } = setUp();
  void outside(RECEIVE);
  await nextTurn();
  const handled = handler();
  await nextTurn();
  disk.resolve();
  await handled;
  expect(log).toEqual([RECEIVE, "handler"]);
});

test("a slow disk does not stop the handlers", async () => {
  const { log, outside, handler } = setUp();
  void outside(RECEIVE);
  await nextTurn();
  const handled = handler();
  await jest.advanceTimersByTimeAsync(3);
  await handled;
  expect(log).toEqual(["handler"]);
});

test("a sync that fails is the caller's error, and the handlers go on", async () => {
  const { disk, log, outside, handler } = setUp();
  const answered = outside(RECEIVE);
  await nextTurn();
  const handled = handler();
  disk.reject(new Error("the disk is full"));
  await expect(answered).rejects.toThrow("the disk is full");
  await handled;
  expect(log).toEqual(["handler"]);
});
