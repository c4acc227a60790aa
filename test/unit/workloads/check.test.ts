import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { formatProblems, validate } from "../../../src/lib/validation.ts";
import { stackSpec } from "../../../src/stack/kind.ts";
import { graphOf } from "../../../src/workloads/spec/graph.ts";
import { literal, outputOf, registryOf, supabase, volume } from "../../support/workloads.ts";

function problemsOf(workloads) {
  const result = validate(stackSpec, { workloads: registryOf(workloads) });
  return result.ok ? "" : formatProblems(result.problems);
}

const served = { ports: { http: { port: 80 } } };
const published = (more = {}) => ({
  exposure: "public",
  ports: { http: { port: 80, publishedPort: 8080 } },
  ...more,
});
const file = (path) => ({ a: { files: { [path]: literal("") } } });

test.each([
  [
    { db: {}, a: { dependsOn: { dbb: true } } },
    'a.dependsOn.dbb: there is no workload "dbb"; the nearest is "db"',
  ],
  [{ a: { dependsOn: { constructor: true } } }, 'there is no workload "constructor"'],
  [{ a: { dependsOn: { a: true } } }, "a -> a"],
  [{ a: { dependsOn: { b: true } }, b: { startsAfter: { a: true } } }, "a -> b -> a"],
  [{ a: { startsAfter: { b: true } } }, 'a.startsAfter.b: there is no workload "b"'],
  [{ a: { ...served, job: {} } }, "a.ports: is not for a job"],
  [{ a: { fileModes: { "/x": "0755" } } }, "is not among its files"],
  [{ a: { fileModes: { "/x": 755 } } }, "put it in quotes"],
  [{ a: { mounts: { "/x": { volume: "v" } } } }, "is not among the stack's volumes"],
  [{ a: {}, b: { hostnames: ["b", "a"] } }, 'b.hostnames[1]: the name "a" is already taken'],
  [{ a: { id: "b" } }, 'a.id: must be the same as its key, "a"'],
  [{ a_b: {}, "a-b": {} }, 'a-b: the name "a-b" is already taken by a_b'],
  [
    {
      a: { persistence: volume("b-c", "/x", "retain") },
      "a-b": { persistence: volume("c", "/x", "retain") },
    },
    'the volume name "a-b-c"',
  ],
  [
    { a: published(), b: published() },
    "b.ports.http.publishedPort: the published port 8080 is already taken",
  ],
  [{ a: published({ exposure: "internal" }) }, "needs exposure: public"],
  [{ a: published({ replicas: 2 }) }, "at most one replica"],
  [{ a: { replicas: 2, persistence: volume("d", "/d", "retain") } }, "a.replicas: must be 0 or 1"],
  [{ "1a": served }, "must start with a letter"],
  [file("etc/x"), 'files["etc/x"]: must be an absolute path'],
  [file("/a/../b"), "must be an absolute path"],
  [file("/"), "must be an absolute path"],
  [{ a: { files: { "/a": literal(""), "/a/b": literal("") } } }, "is inside /a, which is a file"],
  [{ a: { environment: { "A=B": literal("") } } }, "must be named with"],
  [{ a: { environment: { A: literal("\0") } } }, "zero byte"],
  [{ a: { environment: { A: "text" } } }, "a.environment.A: must be a map"],
  [
    { a: served, b: { environment: { A: outputOf("a", "url") } } },
    "must be one of host, port, endpoint, ports.http",
  ],
  [{ a: {}, b: { environment: { A: outputOf("service:a", "host") } } }, '"a" has no ports'],
])("problem %#", (workloads, expected) => {
  expect(problemsOf(workloads)).toContain(expected);
});

test("faults of shape and of meaning are reported together", () => {
  const text = problemsOf({
    a: { replicas: "two", imagee: 1, dependsOn: { b: true, c: true } },
    b: { id: "x", dependsOn: { a: true } },
  });
  for (const part of ["a.replicas", "a.imagee", 'no workload "c"', "b.id", "a -> b -> a"])
    expect(text).toContain(part);
});

test("a workload may read its own outputs", () => {
  expect(problemsOf({ a: { ...served, environment: { SELF: outputOf("a", "endpoint") } } })).toBe(
    "",
  );
});

test("any JSON gets an answer rather than a crash", async () => {
  const field = fc.constantFrom(
    "id",
    "ports",
    "files",
    "environment",
    "persistence",
    "dependsOn",
    "health",
  );
  const workloads = fc.dictionary(
    fc.string(),
    fc.oneof(fc.jsonValue(), fc.dictionary(field, fc.jsonValue())),
    { minKeys: 1 },
  );
  await fc.assert(
    fc.property(workloads, (it) => typeof validate(stackSpec, { workloads: it }).ok === "boolean"),
    { seed: 1, numRuns: 200 },
  );
});

test("the nine services start in stages", () => {
  expect(problemsOf(supabase())).toBe("");
  const order = graphOf(supabase()).nodes.map(
    ({ workload, stage }) => `${stage}${workload.id.slice(9)}`,
  );
  expect(order.join(" ")).toBe(
    "0db 0imgproxy 1auth 1meta 1realtime 1rest 2storage 2studio 3gateway",
  );
});

test("a chain as long as the limit is ordered", () => {
  const id = (i) => `w${String(i).padStart(3, "0")}`;
  const chain = Array.from({ length: 1000 }, (_, i) => [
    id(i),
    i < 999 ? { dependsOn: { [id(i + 1)]: true } } : {},
  ]);
  expect(graphOf(registryOf(Object.fromEntries(chain))).nodes.at(-1)).toMatchObject({
    stage: 999,
    workload: { id: "w000" },
  });
});
