import { expect, test } from "bun:test";
import { isIdleTooLong } from "../../../../src/sandbox/pool/idle-timeouts.ts";
import { nextStep } from "../../../../src/sandbox/pool/lifecycle-plan.ts";
import { isDueForRecord } from "../../../../src/sandbox/service/activity.ts";
import { idleChange, releaseChange, runningChange } from "../../../../src/sandbox/store/changes.ts";
import { isSwapDone } from "../../../../src/sandbox/store/pods.ts";
import { readClaim } from "../../../../src/sandbox/store/record.ts";
import { changed, claimed, NOW, pod, withContainer } from "../pods.ts";

const step = (of, seconds, more = {}) =>
  nextStep(readClaim(of), {
    now: NOW + seconds * 1000,
    recyclesInPlace: false,
    isAgentChecked: false,
    ...more,
  });
const released = (of, status = "Completed") =>
  changed(of, releaseChange({ status, reason: "R", message: "" }, NOW));
const restarted = (of, containerID) =>
  withContainer(of, { containerID, ready: true, state: { running: {} } });
const inPlace = { recyclesInPlace: true };

test("a deadline and a start-up deadline each end a sandbox when they pass", () => {
  expect(step(claimed({ lifetimeMs: 5000 }), 4)).toEqual({ kind: "wait", until: NOW + 5000 });
  expect(step(claimed({ lifetimeMs: 5000 }), 5).ending.reason).toBe("Deadline");
  expect(step(claimed({ image: "b" }), 12).kind).toBe("wait");
  expect(step(claimed({ image: "b" }), 13).ending.reason).toBe("StartupTimeout");
});

test("an agent is asked once, at the start-up deadline", () => {
  const withAgent = claimed(
    {},
    pod("p", { metadata: { annotations: { "davit.dev/agent-key": "v1" } } }),
  );
  expect([
    step(withAgent, 1).kind,
    step(withAgent, 13).kind,
    step(withAgent, 13, { isAgentChecked: true }).kind,
  ]).toEqual(["wait", "checkAgent", "wait"]);
});

test("a container that was killed for its memory says so, also once it has restarted", () => {
  const terminated = { reason: "OOMKilled", exitCode: 137 };
  for (const status of [
    { containerID: "c1", state: { terminated } },
    { containerID: "c2", state: { running: {} }, lastState: { terminated } },
  ]) {
    expect(step(withContainer(claimed(), status), 1).ending).toMatchObject({
      status: "Failed",
      ...terminated,
    });
  }
});

test("a swap is done only when another container runs and is ready", () => {
  const swapping = claimed({ image: "b" });
  expect(isSwapDone(swapping)).toBe(false);
  expect(
    isSwapDone(
      withContainer(swapping, { containerID: "c2", ready: false, state: { running: {} } }),
    ),
  ).toBe(false);
  expect(isSwapDone(restarted(swapping, "c2"))).toBe(true);
});

test("only a sandbox that ended well is recycled in place, and it comes back as it was", () => {
  expect(step(released(claimed()), 1).kind).toBe("delete");
  expect(step(released(claimed(), "Failed"), 1, inPlace).kind).toBe("delete");
  expect(step(released(claimed({ image: "b" })), 1, inPlace).kind).toBe("delete");

  const swapped = restarted(
    claimed({ image: "b", labels: { a: "b" }, annotations: { c: "d" }, idleTimeout: "1m" }),
    "c2",
  );
  const stopping = released(changed(swapped, runningChange(readClaim(swapped), NOW)));
  const returning = changed(stopping, step(stopping, 1, inPlace).change);
  expect([step(returning, 2, inPlace).kind, step(returning, 60, inPlace).kind]).toEqual([
    "wait",
    "delete",
  ]);
  const back = restarted(returning, "c3");
  expect(step(back, 3, inPlace).kind).toBe("makeIdle");
  const { metadata, spec } = changed(back, idleChange(readClaim(back)));
  expect({ metadata, spec }).toEqual({ metadata: pod("p").metadata, spec: pod("p").spec });
});

test("use defers the idle timeout, and a deadline replaces it", () => {
  const sandbox = readClaim(claimed({ idleTimeout: "30s" })).sandbox;
  expect(isIdleTooLong(sandbox, undefined, NOW + 32_000)).toBe(false);
  expect(isIdleTooLong(sandbox, undefined, NOW + 34_000)).toBe(true);
  expect(isIdleTooLong(sandbox, NOW + 2000, NOW + 34_000)).toBe(false);
  expect(
    isIdleTooLong(
      readClaim(claimed({ idleTimeout: "30s", lifetimeMs: 1e6 })).sandbox,
      undefined,
      NOW + 99_000,
    ),
  ).toBe(false);
  expect(
    isIdleTooLong(readClaim(claimed({ idleTimeout: "0" })).sandbox, undefined, NOW + 1e9),
  ).toBe(false);
});

test("a use is recorded well before the record alone would expire", () => {
  const sandbox = readClaim(claimed({ idleTimeout: "30s" })).sandbox;
  expect([9000, 10_000].map((ms) => isDueForRecord(sandbox, NOW + 1, NOW + ms))).toEqual([
    false,
    true,
  ]);
  expect(isDueForRecord(sandbox, NOW, NOW + 20_000)).toBe(false);
});
