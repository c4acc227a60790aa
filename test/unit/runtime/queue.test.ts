import { expect, jest, test } from "bun:test";
import { WorkQueue } from "../../../src/runtime/controller/queue.ts";
import { settle, TestClock } from "../../support/clock.ts";

const clock = new TestClock();

function queueOf(workers, groupOf) {
  const started = [];
  const ends = new Map();
  const run = (key) => new Promise((resolve) => ends.set(key, resolve) && started.push(key));
  const queue = new WorkQueue({ clock, workers, groupOf, run });
  queue.start();
  const end = (key) => {
    ends.get(key)();
    return settle();
  };
  return { queue, started, end };
}

test("repeated adds merge, and no more keys run than there are workers", async () => {
  const { queue, started, end } = queueOf(2);
  for (const key of "aabcbc") queue.add(key);
  await settle();
  expect(started).toEqual(["a", "b"]);
  await end("a");
  expect([started, queue.depth]).toEqual([["a", "b", "c"], 0]);
});

test("a group that is slow holds up no other", async () => {
  const { queue, started, end } = queueOf(1, (key) => key[0]);
  for (const key of ["a1", "a2", "b1", "b2"]) queue.add(key);
  await settle();
  await end("b1");
  expect([started, queue.depth]).toEqual([["a1", "b1", "b2"], 1]);
});

test("a key that is added while it runs runs once more, afterwards", async () => {
  const { queue, started, end } = queueOf(2);
  for (let i = 0; i < 3; i++) {
    queue.add("a");
    await settle();
  }
  expect(started).toEqual(["a"]);
  await end("a");
  await end("a");
  expect(started).toEqual(["a", "a"]);
});

test("of two timers the earlier wins", async () => {
  const { queue, started, end } = queueOf(1);
  for (const delay of [500, 100, 300, 2 ** 40]) queue.addAfter("a", delay);
  await clock.advance(100);
  await end("a");
  await clock.advance(1000);
  expect(started).toEqual(["a"]);
});

test("retries back off until a success", async () => {
  const { queue, started, end } = queueOf(1);
  const ranAfter = async (ms) => {
    const before = started.length;
    await clock.advance(ms);
    if (started.length > before) await end("a");
    return started.length > before;
  };
  for (let failures = 1; failures <= 6; failures++) {
    expect(queue.retry("a")).toBe(failures);
    expect([await ranAfter(5 * 2 ** failures), await ranAfter(5 * 2 ** failures)]).toEqual([
      false,
      true,
    ]);
  }
  queue.succeeded("a");
  expect(queue.retry("a")).toBe(1);
});

test("stop waits for what runs and starts nothing more", async () => {
  const { queue, started, end } = queueOf(1);
  queue.add("a");
  queue.add("b");
  await settle();
  const stopped = jest.fn();
  void queue.stop().then(stopped);
  await settle();
  expect(stopped).not.toBeCalled();
  await end("a");
  expect([started, stopped.mock.calls.length]).toEqual([["a"], 1]);
});
