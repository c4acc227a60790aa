import { expect, test } from "bun:test";
import { ready, reconciling } from "../../../../src/runtime/controller/conditions.ts";
import { validateSpec } from "../../../../src/runtime/kinds/kind.ts";
import { agesOf } from "../../../../src/valkey/backup/ages.ts";
import { surplusFor } from "../../../../src/valkey/backup/retention.ts";
import { isUnmoved, sourceOf } from "../../../../src/valkey/backup/shards.ts";
import { ValkeyFailovers } from "../../../../src/valkey/failover/kind.ts";
import { gated, nextRestoreStatus, restoreProblem } from "../../../../src/valkey/restore/gate.ts";

const HOUR = 3_600_000;

/** A number is a good backup from that hour; with `!` it is damaged, and `?` is unfinished. */
function backup(word: string, uid = "set") {
  const hour = Number.parseInt(word, 10);
  const takenAt = hour ? new Date(hour * HOUR).toISOString() : undefined;
  const conditions = [{ type: "Ready", status: /^\d+$/.test(word) ? "True" : "False" }];
  return { metadata: { uid: word }, status: { takenAt, conditions, source: { uid } } };
}

test.each([
  ["4", "1 2 3 4", 2, "1 2"],
  ["4", "1 2 3 4", 4, ""],
  ["3", "1 2 3 4", 1, ""],
  ["2", "1 2 3! 4! ?", 1, "1"],
  ["5", "1 2! 3 4! 5", 2, "1 2!"],
  ["1", "1 2! 3! ?", 1, ""],
])("backup %s of %s, keeping %d, prunes %j", (self, all, keepLast, pruned) => {
  const scheduled = all.split(" ").map((word) => backup(word));
  const surplus = surplusFor(backup(self), scheduled, keepLast);
  expect(surplus.map(({ metadata }) => metadata.uid).join(" ")).toBe(pruned);
});

test.each([
  [[], undefined, 7],
  [[backup("4"), backup("9!")], 6, 0],
  [[backup("2")], 8, 7],
  [[backup("9", "an earlier set")], undefined, 7],
])("the age is of the instance's last good backup (%#)", (backups, age, overdue) => {
  const metadata = { uid: "set", creationTimestamp: new Date(0).toISOString() };
  const instance = { metadata, spec: { backup: { schedule: "0 3 * * *" } } };
  const [{ ageSeconds, overdueSeconds }] = agesOf([instance], backups, 10 * HOUR);
  expect([ageSeconds && ageSeconds / 3600, overdueSeconds / 3600]).toEqual([age, overdue]);
});

test.each([
  ["0 3 * * *", true],
  ["@hourly", true],
  ["0 3 * *", false],
  ["0 0 30 2 *", false],
])("the schedule %s is valid: %p", (schedule, ok) => {
  const object = { metadata: { name: "a" }, spec: { image: "i", backup: { schedule } } };
  expect(validateSpec(ValkeyFailovers, object).ok).toBe(ok);
});

test("a backup comes from a replica, and never forks an only copy that has no room", () => {
  const primary = { memoryLimit: 100, server: { usedMemory: 60 } };
  const replica = { ...primary };
  expect(sourceOf({ primary, replicas: [replica] }, false)).toBe(replica);
  expect(sourceOf({ primary, replicas: [] }, true)).toBe(primary);
  expect(sourceOf({ primary, replicas: [] }, false)).toBeUndefined();
});

test("other slots, a higher epoch or a new process each count as a move", () => {
  const shards = ({ runId = "a", epoch = 1, last = 9 }) => [
    { primary: { server: { runId, cluster: { myself: { epoch } } } }, slots: [[0, last]] },
  ];
  const changes = [{}, { runId: "b" }, { epoch: 2 }, { last: 8 }];
  expect(changes.map((it) => isUnmoved(shards({}), shards(it)))).toEqual([
    true,
    false,
    false,
    false,
  ]);
});

const spec = { restoreFrom: { backup: "b" } };
const inPhase = (phase, name = "b") => ({ spec, status: { restore: { backup: name, phase } } });
const member = (rule, data = {}) => ({
  server: { keys: 0, libraries: 0, users: [{ name: "default", rules: [rule] }], ...data },
});

test.each([
  ["locked and empty", [member("-@all")], ready(""), "Loading"],
  ["empty, but open to clients", [member("-@all"), member("+@all")], ready(""), undefined],
  ["silent in part", [member("-@all"), {}], reconciling("", ""), undefined],
  ["holding a key", [member("+@all", { keys: 1 }), {}], reconciling("", ""), "Refused"],
  ["holding a function", [member("-@all", { libraries: 1 })], ready(""), "Refused"],
])("the restore of an instance that is %s", (_, members, planned, phase) => {
  expect(nextRestoreStatus({ spec }, members, planned)?.phase).toBe(phase);
});

test("a restore that is complete never runs again, even on an empty instance", () => {
  const object = inPhase("Complete", "earlier");
  expect(nextRestoreStatus(object, [member("-@all")], ready(""))).toEqual(object.status.restore);
  expect(restoreProblem(object).reason).toBe("NotEmpty");
  expect(restoreProblem(inPhase("Complete"))).toBeUndefined();
});

test.each([
  [{ spec }, true, false],
  [inPhase("Loading"), true, true],
  [inPhase("Complete"), false, false],
  [inPhase("Refused"), false, false],
  [{ ...inPhase("Loading"), spec: {} }, false, false],
])("davit may wipe only what clients are locked out of (%#)", (object, isLocked, mayWipe) => {
  const accounts = ["default", "app", "davit-operator"].map((username) => ({
    username,
    rules: [],
  }));
  const [open, app, operator] = gated(object, accounts).map(({ rules }) => rules);
  expect([open, app].map((rules) => rules.includes("-@all"))).toEqual([isLocked, isLocked]);
  expect(operator.includes("+flushall")).toBe(mayWipe);
});
