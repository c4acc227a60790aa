import { expect, test } from "bun:test";
import { Observed } from "../../../src/workloads/observed.ts";
import { planDown } from "../../../src/workloads/rollout/plan.ts";
import { plan, rendered, running } from "./fixtures.ts";

const shop = {
  db: {},
  migrate: { job: {}, dependsOn: { db: true } },
  web: { dependsOn: { migrate: true } },
};
const edited = { ...shop, migrate: { ...shop.migrate, args: ["2"] } };

/** The database runs, and the job has reached `end`, if given. */
function scene(end?: string, exitCode = 0) {
  const { objects, pods } = running({ db: shop.db, migrate: shop.migrate });
  const job = objects.at(-1);
  job.status = { conditions: end ? [{ type: end, status: "True" }] : [] };
  const state = end ? { terminated: { exitCode, message: "hunter2" } } : { running: {} };
  const phase = { Complete: "Succeeded", Failed: "Failed" }[end] ?? "Running";
  pods[1].status = { phase, containerStatuses: [{ state }] };
  return { objects, pods, job };
}

test("a job starts after its dependencies, and its dependents once it has succeeded", () => {
  expect(plan(shop).started).toEqual(["db"]);
  expect(plan(shop, running({ db: {} })).started).toEqual(["db", "migrate"]);
  expect(plan(shop, scene()).started).toEqual(["db"]);
  expect(plan(shop, scene("Complete")).started).toEqual(["db", "web"]);
});

test("a job that has run is not run again when its dependency changes", () => {
  const { statuses, started } = plan({ ...shop, db: { args: ["new"] } }, scene("Complete"));
  expect([statuses[1].reason, started]).toEqual(["Completed", ["db"]]);
});

test("after a stop, the dependents of a job that has run still wait for what it depends on", () => {
  const seen = scene("Complete");
  const db = seen.objects.find(({ kind }) => kind === "Deployment");
  db.spec.replicas = 0;
  db.status = { observedGeneration: 1 };
  seen.pods.shift();
  const { statuses, started } = plan(shop, seen);
  expect([statuses[2].message, started]).toEqual(["Waiting for db.", ["db"]]);
  expect(plan({ ...shop, db: { replicas: 0 } }, seen).started).toContain("web");
});

test("a failed job holds its dependents, and shows its code but not its output", () => {
  const { statuses, started } = plan(shop, scene("Failed", 3));
  expect([statuses[1].reason, started]).toEqual(["JobFailed", ["db"]]);
  expect(statuses[1].message).toContain("exited with code 3");
  expect(statuses[1].message).not.toContain("hunter2");
});

test("two versions of a job never run together, and the record stays until the next exists", () => {
  const busy = scene();
  expect(plan(edited, busy)).toMatchObject({
    started: ["db"],
    pruned: [`Job/${busy.job.metadata.name}`],
  });
  expect(plan(edited, scene("Complete"))).toMatchObject({ started: ["db", "migrate"], pruned: [] });
});

test("down cancels a job before its dependency stops, and keeps one that has succeeded", () => {
  const down = ({ objects, pods }) => {
    const { stop, cancel } = planDown(new Observed(objects, pods), 0);
    return [stop.length, cancel.length];
  };
  expect([scene(), scene("Failed"), scene("Complete")].map(down)).toEqual([
    [0, 1],
    [0, 1],
    [1, 0],
  ]);
});

test.each(["Complete", "Failed", undefined])(
  "down keeps a database until what reaches it through a job has stopped: %s",
  (end) => {
    const { objects, pods, job } = scene(end);
    const all = running(shop);
    const web = all.objects.at(-1);
    const down = (podsOfWeb) => {
      const { stop, cancel } = planDown(
        new Observed([...objects, web], [...pods, ...podsOfWeb]),
        0,
      );
      return [...stop, ...cancel].map((it) => it.metadata.name);
    };
    expect(down([all.pods.at(-1)])).toEqual(["web"]);
    web.spec.replicas = web.status.replicas = 0;
    expect(down([all.pods.at(-1)])).toEqual([]);
    expect(down([])).toEqual([end === "Complete" ? "db" : job.metadata.name]);
  },
);

test("startsAfter waits for a process, and not for its health", () => {
  const workloads = { db: {}, web: { startsAfter: { db: true } } };
  const seen = running({ db: {} });
  const proxy = { name: "a-proxy", state: { running: {} } };
  seen.pods[0].status = { containerStatuses: [proxy, { name: "db", state: { waiting: {} } }] };
  expect(plan(workloads, seen).started).toEqual(["db"]);
  seen.pods[0].status = { containerStatuses: [proxy, { name: "db", state: { running: {} } }] };
  expect(plan(workloads, seen).started).toEqual(["db", "web"]);
});

test("a job keeps its name from release to release, or an upgrade would run it again", () => {
  const job = {
    job: {},
    user: { uid: 5 },
    mounts: { "/d": { volume: "d", seed: "image" }, "/t": {} },
  };
  expect(rendered({ job })[0].runtime[0].draft.metadata.name).toMatchInlineSnapshot(
    `"job-3ab0bed686"`,
  );
});
