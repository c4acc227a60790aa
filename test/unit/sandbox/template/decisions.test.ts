import { expect, test } from "bun:test";
import { expandVariables } from "../../../../src/agent/template/variables.ts";
import { BuildLog } from "../../../../src/sandbox/template/log.ts";
import { planSteps, poolFor } from "../../../../src/sandbox/template/plan.ts";
import { shownTags, usableBuild } from "../../../../src/sandbox/template/tags.ts";

test("a step's cache key stands for all that came before it, and force holds from its step on", () => {
  const run = (script, more = {}) => ({ type: "RUN", args: [script], ...more });
  const keys = (base, ...steps) => planSteps(base, { steps }).map(({ cacheKey }) => cacheKey);
  const first = keys("image", run("a"), run("b"));
  const kept = (other) => other.map((key, i) => key === first[i]);
  expect(kept(keys("image", run("a"), run("c")))).toEqual([true, true, false]);
  expect(kept(keys("image", run("a", { filesHash: "new" }), run("b")))).toEqual([
    true,
    false,
    false,
  ]);
  expect(kept(keys("other", run("a"), run("b")))).toEqual([false, false, false]);
  const forced = planSteps("image", { steps: [run("a", { force: true }), run("b")] });
  expect(forced.map(({ mayBeCached }) => mayBeCached)).toEqual([true, false, false]);
});

test("a build runs in the pool of its image, or else in one that allows it", () => {
  const choice = (name, image, spec = {}) => ({
    pool: { metadata: { name }, spec: { recycle: "Replace", allowedImages: [], ...spec } },
    template: { agent: "Inject", template: { spec: { containers: [{ image }] } } },
  });
  const choices = [
    choice("any", "a", { allowedImages: ["node:*", "python"] }),
    choice("py", "docker.io/library/python:latest"),
    choice("base", "b"),
    choice("reused", "c", { recycle: "InPlace" }),
  ];
  const chosen = (image) => poolFor(image, choices).pool.metadata.name;
  expect(["python", "node:22", "e2bdev/base"].map(chosen)).toEqual(["py", "any", "base"]);
  expect(() => chosen("c")).toThrow("allowedImages");
});

test("a tag shows a build from its start, and means it once it is ready", () => {
  const build = (name, state, at) => ({
    metadata: { name },
    spec: { state, tags: [{ name: "default", at }] },
  });
  const builds = [
    build("good", "ready", "1"),
    build("running", "building", "2"),
    build("bad", "error", "3"),
  ];
  expect(shownTags(builds).map((it) => it.build.metadata.name)).toEqual(["running"]);
  expect(
    [undefined, "good", "running"].map((tag) => usableBuild(builds, tag)?.metadata.name),
  ).toEqual(["good", "good", undefined]);
});

test("a log keeps lines without colours, a progress bar's last state, and at most its limit", async () => {
  let stored;
  const log = new BuildLog({ now: () => 0 }, async (it) => {
    stored = it;
  });
  await log.follow(["\x1b[31mre", "d\x1b[0m\r\n1%\r100%\n", `${"x".repeat(1000)}\n`.repeat(2000)]);
  await log.flush();
  expect(stored.entries.slice(0, 2).map(({ message }) => message)).toEqual(["red", "100%"]);
  expect(stored.entries.length).toBeLessThan(1000);
  expect(stored.entries.at(-1).message).toContain("limit of 1 MiB");
});

test.each([
  [`$A/\${A}b`, "a/ab"],
  [`\${EMPTY:-x}\${EMPTY-y}\${UNSET-$A}`, "xa"],
  [`\${A:+x}\${UNSET+y}$constructor`, "x"],
  ["\\$A 5$", "$A 5$"],
])("%s is %p", (text, expected) =>
  expect(expandVariables(text, { A: "a", EMPTY: "" })).toBe(expected),
);
