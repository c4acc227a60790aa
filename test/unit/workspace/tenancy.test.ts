import { expect, test } from "bun:test";
import { secretData } from "../../../src/kube/builtin.ts";
import { loginFrom } from "../../../src/workspace/clusters/kubeconfig.ts";
import { definitionOf } from "../../../src/workspace/definition.ts";
import { waypointOf } from "../../../src/workspace/routing/mesh.ts";
import { httpd, literal, registryOf } from "../../support/workloads.ts";

function kubeconfig(cluster = {}, user = {}, annotations = {}) {
  const value = JSON.stringify({
    "current-context": "c",
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    clusters: [{ name: "c", cluster: { server: "https://127.0.0.1:1", ...cluster } }],
    users: [{ name: "u", user: { token: "t", ...user } }],
  });
  return { metadata: { name: "c-kubeconfig", annotations }, data: secretData({ value }) };
}

test("a kubeconfig with inline credentials is taken, less all else", () => {
  expect(loginFrom(kubeconfig({}, { username: "admin" })).user).toEqual({ token: "t" });
});

test.each([
  [kubeconfig({}, { exec: { command: "true" } }), "exec"],
  [kubeconfig({}, { "auth-provider": {} }), "auth-provider"],
  [kubeconfig({}, { as: "viewer" }), "it uses as,"],
  [kubeconfig({}, { "as-groups": ["viewers"] }), "as-groups"],
  [kubeconfig({}, { tokenFile: "token" }), "tokenFile"],
  [kubeconfig({}, { "client-key": "key" }), "client-key"],
  [kubeconfig({}, { token: undefined }), "no credentials"],
  [kubeconfig({ "certificate-authority": "ca" }), "certificate-authority"],
  [kubeconfig({ "proxy-url": "http://127.0.0.1:1" }), "proxy-url"],
  [kubeconfig({ "insecure-skip-tls-verify": true }), "insecure"],
  [kubeconfig({ server: "http://127.0.0.1:1" }), "https URL"],
  [kubeconfig({}, {}, { "davit.dev/mirror-of": "a/b" }), "mirrored"],
  [{ metadata: {}, data: secretData({ value: "a: [" }) }, "not valid YAML"],
  [{ metadata: {} }, 'no key "value"'],
])("kubeconfig %# is refused", (secret, cause) => {
  expect(() => loginFrom(secret)).toThrow(cause);
});

function define(app, more = {}) {
  const workloads = registryOf({
    app: { ...httpd(), resources: { cpuMillis: 100, memoryMiB: 64 } },
  });
  const allowedOverrides = { environment: ["MY_*"], resources: { maxMemoryMiB: 512 } };
  const workspace = {
    metadata: { namespace: "team-a" },
    spec: { workspaceClassRef: "c", overrides: { app } },
  };
  return definitionOf(workspace, {
    metadata: { name: "c" },
    spec: { workloads, allowedOverrides, ...more },
  });
}

test("overrides are merged into the class", () => {
  const override = { resources: { memoryMiB: 512 }, environment: { MY_A: literal("a") } };
  expect(define(override, { allowedNamespaces: ["team-*"] }).value.workloads.app).toMatchObject({
    ...override,
    resources: { cpuMillis: 100, memoryMiB: 512 },
  });
});

test.each([
  [{}, { allowedNamespaces: ["team"] }, "ClassNotAllowed"],
  [{}, { allowedNamespaces: [] }, "ClassNotAllowed"],
  [{}, { accessEndpoints: [{ name: "app", protocol: "TCP", port: 1 }] }, "ClassInvalid"],
  [{}, { workloads: {} }, "InvalidOverride"],
  [{ resources: { memoryLimitMiB: 513 } }, {}, "InvalidOverride"],
  [{ resources: { cpuMillis: 1 } }, { allowedOverrides: {} }, "InvalidOverride"],
  [{ environment: { PATH: literal("") } }, {}, "InvalidOverride"],
])("definition %# is refused", (override, more, reason) => {
  expect(define(override, more).problem.reason).toBe(reason);
});

test("only ambient mode has a waypoint, and its name always fits", () => {
  const waypoint = { enabled: true, namespace: "istio-system" };
  expect(waypointOf({ mode: "sidecar", waypoint }, "a")).toBeUndefined();
  expect(
    waypointOf({ mode: "ambient", waypoint: { ...waypoint, enabled: false } }, "a"),
  ).toBeUndefined();
  expect(waypointOf({ mode: "ambient", waypoint }, "a".repeat(60)).name).toMatch(
    /^a{45}-[0-9a-f]{8}-waypoint$/,
  );
});
