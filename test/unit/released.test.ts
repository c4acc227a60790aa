// What released versions have left in users' clusters. If one of these changes, an upgrade restarts
// Pods, rewrites objects or loses sight of them: keep the old form, or write a migration.

import { expect, test } from "bun:test";
import { secretData } from "../../src/kube/builtin.ts";
import { copyFor, draftFor } from "../../src/mirror/plan/copy.ts";
import { validateSpec } from "../../src/runtime/kinds/kind.ts";
import { readClaim } from "../../src/sandbox/store/record.ts";
import { ValkeyClusters } from "../../src/valkey/cluster/kind.ts";
import { settingTag } from "../../src/valkey/config/settings.ts";
import { podTemplate } from "../../src/valkey/workloads/pod-template.ts";
import { Observed } from "../../src/workloads/observed.ts";
import { render } from "../../src/workloads/render/render.ts";
import { httpd, literal, registryOf, secret, volume } from "../support/workloads.ts";
import { namespace, plan, policyWith, source } from "./mirror/fixtures.ts";
import { pod } from "./sandbox/pods.ts";

test("a workload keeps its Pod template and the names of its objects", () => {
  const web = {
    ...httpd(secret("page", "html")),
    environment: { PLAIN: literal("$HOME"), HIDDEN: secret("page", "html") },
    health: { kind: "http", port: 8080, path: "/" },
    resources: { cpuMillis: 100, memoryLimitMiB: 64 },
    persistence: volume("Data_1", "/data", "retain", { seed: "image" }),
  };
  web.files["/etc/motd"] = literal("hello");
  const page = { metadata: { uid: "1" }, data: secretData({ html: "<p>" }) };
  const [{ supporting, runtime }] = render(
    {
      workloads: registryOf({ Web_App: web }),
      podDefaults: { securityContext: { runAsNonRoot: true }, seedShellImage: "busybox" },
    },
    { owner: { kind: "Stack", metadata: { namespace: "ns", name: "shop" } }, namespace: "ns" },
    new Observed([], [], new Map([["page", page]])),
  );
  const { selector, template } = runtime.at(-1).draft.spec;
  expect({
    names: [...supporting, ...runtime].map(({ draft }) => draft.metadata.name),
    selector,
    // Its revision is a digest of the Pod's spec and values.
    template: template.metadata,
  }).toMatchInlineSnapshot(`
    {
      "names": [
        "web-app-data-1",
        "web-app",
        "web-app-davit-files",
        "web-app-davit-values",
        "web-app",
      ],
      "selector": {
        "matchLabels": {
          "davit.dev/stack": "shop",
          "davit.dev/workload": "web-app",
        },
      },
      "template": {
        "annotations": {
          "davit.dev/owner": "Stack/ns/shop",
          "davit.dev/revision": "7ae1b9db632e5a8f",
        },
        "labels": {
          "app.kubernetes.io/managed-by": "davit",
          "app.kubernetes.io/name": "web-app",
          "davit.dev/stack": "shop",
          "davit.dev/workload": "web-app",
        },
      },
    }
  `);
});

test("a Valkey Pod keeps its revision and marks, and a server the tag of a setting", () => {
  const object = {
    kind: "ValkeyCluster",
    metadata: { name: "orders", namespace: "shop" },
    spec: { image: "valkey", resources: { limits: { memory: "1Gi" } } },
  };
  const { value: spec } = validateSpec(ValkeyClusters, object);
  expect({
    ...podTemplate({ ...object, spec }, 1, spec.image).metadata,
    tag: settingTag("databases", "4"),
  }).toMatchInlineSnapshot(`
    {
      "annotations": {
        "davit.dev/owner": "ValkeyCluster/shop/orders",
        "davit.dev/revision": "01018af3074472d7",
      },
      "labels": {
        "app.kubernetes.io/instance": "orders",
        "app.kubernetes.io/managed-by": "davit",
        "app.kubernetes.io/name": "valkey",
        "davit.dev/shard": "1",
        "davit.dev/valkey-cluster": "orders",
      },
      "tag": "databases:2bf175f9655e",
    }
  `);
});

test("a claimed Pod is still read as its sandbox", () => {
  const labels = {
    "davit.dev/sandbox-pool": "web",
    "davit.dev/sandbox-id": "abc",
    "davit.dev/sandbox-phase": "running",
  };
  const annotations = {
    "davit.dev/claim":
      '{"claimedAt":1000,"startBy":2000,"access":"public","ticket":"t","containerId":"c1","metadata":{"a":"b"},"idleImages":{},"labels":[],"annotations":[]}',
    "davit.dev/last-active": "1970-01-01T00:00:03.000Z",
    "davit.dev/deadline": "1970-01-01T00:00:04.000Z",
    "davit.dev/idle-timeout": "5s",
  };
  expect(readClaim(pod("p", { metadata: { labels, annotations } })).sandbox).toMatchObject({
    id: "abc",
    pool: "web",
    state: "running",
    access: "public",
    metadata: { a: "b" },
    lastActive: 3000,
    deadline: 4000,
    idleTimeout: "5s",
  });
});

test("a mirror keeps its marks", async () => {
  const object = { ...source("away"), data: { key: "value" } };
  const { targets } = await plan(object, [namespace("away")]);
  const target = { namespace: "away", name: "x" };
  const order = { source: object, offer: targets.get("away"), pull: false, target };
  const { labels, annotations } = draftFor(order, copyFor(order, policyWith()), undefined).metadata;
  expect({ labels, annotations }).toMatchInlineSnapshot(`
    {
      "annotations": {
        "davit.dev/mirror-of": "home/x",
        "davit.dev/mirror-record": "{"dialect":"kubemirror","pull":false,"hash":"6e03393f81a7b2c1","labels":["team"],"annotations":[]}",
        "kubemirror.raczylo.com/source-name": "x",
        "kubemirror.raczylo.com/source-namespace": "home",
        "kubemirror.raczylo.com/source-uid": "home/x",
      },
      "labels": {
        "kubemirror.raczylo.com/managed-by": "kubemirror",
        "kubemirror.raczylo.com/mirror": "true",
        "team": "red",
      },
    }
  `);
});
