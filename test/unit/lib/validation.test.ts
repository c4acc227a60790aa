import { expect, test } from "bun:test";
import { z } from "zod";
import { formatPath, formatProblems, validate } from "../../../src/lib/validation.ts";
import { parts } from "../../../src/parts.ts";
import { manifestProblems } from "../../../src/runtime/config/manifests.ts";

const schema = z.strictObject({ workloads: z.array(z.int()).optional(), paused: z.boolean() });
const kinds = parts.flatMap((part) => part.kinds);

test.each([
  ["helm", "unknown key; the valid keys are workloads, paused"],
  ["workload", 'unknown key; the nearest valid key is "workloads"'],
  ["puased", 'unknown key; the nearest valid key is "paused"'],
])("the key %s: %s", (key, message) => {
  expect(validate(schema, { paused: true, [key]: 1 }).problems).toEqual([{ path: [key], message }]);
});

test("problems come in the order of the input", () => {
  const paths = (problems) => problems.map(({ path }) => formatPath(path));
  const { problems } = validate(schema, { b: 1, workloads: ["x", 1, "y"], a: 1 });
  expect(paths(problems)).toEqual(["paused", "b", "workloads[0]", "workloads[2]", "a"]);
  const spec = { x: 1, workloads: {} };
  const stack = { apiVersion: "davit.dev/v1alpha1", kind: "Stack", spec, metadata: { name: "A" } };
  expect(paths(manifestProblems(kinds, stack))).toEqual(["spec.x", "metadata.name"]);
});

test.each([
  ["davit.io/v1alpha1", "Stack", "apiVersion: must be davit.dev/v1alpha1"],
  ["v1alpha1", "SandboxPool", "apiVersion: must be davit.dev/v1alpha1"],
  ["davti.dev/v1alpha1", "Stack", "apiVersion: must be davit.dev/v1alpha1"],
  ["pulumi.com/v1", "Stack", ""],
  ["apps/v1", "Deployment", ""],
])("%s %s", (apiVersion, kind, said) => {
  expect(formatProblems(manifestProblems(kinds, { apiVersion, kind }))).toBe(said);
});

test.each([
  [{ memory: "512m" }, "limits.memory: is less than"],
  [{ "ephemeral-storage": "100m" }, "write 100Mi"],
  [{ memory: 512 }, "write 512Mi"],
  [{ memory: "512Mi", cpu: "512m" }, ""],
  // What the API server makes of 1.1Gi.
  [{ memory: "1181116006400m" }, ""],
])("the limits %j", (limits, said) => {
  const containers = [{ name: "a", image: "a", resources: { limits } }];
  const pool = {
    apiVersion: "davit.dev/v1alpha1",
    kind: "SandboxPool",
    metadata: { name: "a" },
    spec: { template: { spec: { containers } } },
  };
  const found = formatProblems(manifestProblems(kinds, pool));
  expect(said ? found : found === "").toEqual(said ? expect.stringContaining(said) : true);
});
