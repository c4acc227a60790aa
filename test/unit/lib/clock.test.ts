import { expect, jest, test } from "bun:test";
import { instant, systemClock } from "../../../src/lib/clock.ts";
import { durationMs } from "../../../src/lib/duration.ts";

test("a timer longer than 32 bits of milliseconds fires at its time, and can be cancelled late", () => {
  jest.useFakeTimers();
  try {
    const [task, cancelled, ms] = [jest.fn(), jest.fn(), durationMs("720h")];
    systemClock.after(ms, task);
    const cancel = systemClock.after(ms, cancelled);
    jest.advanceTimersByTime(ms - 1);
    cancel();
    expect(task).not.toBeCalled();
    jest.advanceTimersByTime(1);
    expect([task.mock.calls.length, cancelled.mock.calls.length]).toEqual([1, 0]);
  } finally {
    jest.useRealTimers();
  }
});

test("the longest duration still gives a date", () => {
  expect(instant(Date.now() + durationMs(`${"9".repeat(31)}h`))).toStartWith("21");
});
