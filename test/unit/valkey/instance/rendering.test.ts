import { expect, test } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { validateSpec } from "../../../../src/runtime/kinds/kind.ts";
import { ValkeyClusters } from "../../../../src/valkey/cluster/kind.ts";
import { connectionValues } from "../../../../src/valkey/config/connection-secret.ts";
import { ownedKeys, SERVER_DEFAULTS } from "../../../../src/valkey/config/settings.ts";
import { Connection } from "../../../../src/valkey/protocol/connection.ts";
import { configText } from "../../../../src/valkey/protocol/quote.ts";
import { podIp } from "../../../../src/valkey/servers/observe.ts";
import { podRevisionOf, podTemplate } from "../../../../src/valkey/workloads/pod-template.ts";
import { announcedBy, announceSettings } from "../../../../src/valkey/workloads/services.ts";
import { davit, freePorts, ROOT } from "../../../support/command.ts";
import { eventually } from "../../../support/eventually.ts";

function cluster(fields = {}) {
  const object = {
    kind: "ValkeyCluster",
    metadata: { name: "orders", namespace: "shop" },
    spec: { image: "valkey", ...fields },
  };
  return { ...object, spec: validateSpec(ValkeyClusters, object).value };
}

test.each(["conda/bin/valkey-server", "redis/bin/redis-server"])(
  "%s has the defaults in the table, and reads quoted text back",
  async (program) => {
    const [port] = freePorts(1);
    const folder = mkdtempSync(join(tmpdir(), "valkey-"));
    const text = `a "b" 'c' \\x41 \nport 1 # é${(await fc.sample(fc.string(), { seed: 1, numRuns: 20 })).join("\r\t")}`;
    const config = configText([
      ["port", port],
      ["bind", "127.0.0.1"],
      ["dir", folder],
      ["save", ""],
      ["masterauth", text],
    ]);
    const server = Bun.spawn([join(ROOT, ".tools", program), "-"], {
      stdin: Buffer.from(config),
      stdout: "ignore",
    });
    try {
      using connection = await eventually(() => Connection.open({ host: "127.0.0.1", port }));
      for (const pair of Object.entries({ ...SERVER_DEFAULTS, masterauth: text }))
        expect(await connection.call(["CONFIG", "GET", pair[0]])).toEqual(pair);
    } finally {
      server.kill("SIGKILL");
      rmSync(folder, { recursive: true });
    }
  },
);

test("davit's own keys are named, also by davit check", async () => {
  const config = {
    port: 1,
    primaryauth: "a",
    "tls-key-file": "a",
    "tls-protocols": "TLSv1.3",
    appendonly: "no",
  };
  expect(ownedKeys({ config })).toEqual(["port", "primaryauth", "tls-key-file"]);
  expect(ownedKeys({ config, storage: {} })).toContain("appendonly");
  const manifest = { apiVersion: "davit.dev/v1alpha1", ...cluster({ config }) };
  expect((await davit(["check", "-"], { stdin: JSON.stringify(manifest) })).stderr).toContain(
    "spec.config.port: is set by davit",
  );
  expect((await davit(["check", join(ROOT, "examples/valkey.yaml")])).code).toBe(0);
});

test("only what is in a Pod restarts it", () => {
  const revision = (fields) => podRevisionOf(cluster(fields), "valkey");
  expect(revision({ shards: 9, config: { hz: 20 }, auth: { enabled: false } })).toBe(revision());
  expect(revision({ podLabels: { a: "b" } })).not.toBe(revision());
});

test("modules, the exporter and the presets reach the Pod, and users' labels cannot change its selectors", () => {
  const fields = {
    modules: [{ path: "/m.so", args: ["$(POD_NAME)"] }],
    exporter: { image: "exporter" },
    antiAffinity: "RequiredInShard",
    podLabels: { "davit.dev/shard": "9" },
  };
  const { metadata, spec } = podTemplate(cluster(fields), 2, "valkey");
  expect(metadata.labels["davit.dev/shard"]).toBe("2");
  expect(spec.containers.map(({ args }) => args)).toEqual([
    ["--loadmodule", "/m.so", "$$(POD_NAME)"],
    undefined,
  ]);
  const [required] = spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution;
  expect(required.labelSelector.matchLabels).toEqual({
    "davit.dev/valkey-cluster": "orders",
    "davit.dev/shard": "2",
  });
});

test("addresses follow the family and the kind of Service", () => {
  const both = (v4, v6) => [{ ip: v4 }, { ip: v6 }];
  const pod = {
    status: {
      podIP: "10.0.0.1",
      podIPs: both("10.0.0.1", "fd00::1"),
      hostIPs: both("192.0.2.1", "2001:db8::1"),
    },
  };
  expect([podIp(pod, undefined), podIp(pod, "IPv6")]).toEqual(["10.0.0.1", "fd00::1"]);
  const ports = [{ port: 6379, nodePort: 30001 }];
  const announced = announcedBy({ spec: { type: "NodePort", ports, ipFamilies: ["IPv6"] } }, pod);
  expect(announceSettings({ mode: "cluster", spec: { tls: {} } }, announced, "9.0.0")).toEqual({
    "cluster-announce-client-ipv6": "2001:db8::1",
    "cluster-announce-client-tls-port": "30001",
  });
  const spec = { type: "LoadBalancer", ports };
  expect(announcedBy({ spec }, pod)).toBeUndefined();
  const status = { loadBalancer: { ingress: [{ hostname: "lb.example" }] } };
  expect(announcedBy({ spec, status }, pod)).toEqual({ host: "lb.example", port: 6379 });
});

test("a password stays data in a URL", () => {
  const password = `a b"@:/\n%`;
  const url = new URL(connectionValues({ host: "h", port: 1, more: {} }, "o'b", password).url);
  expect([url.host, decodeURIComponent(url.password)]).toEqual(["h:1", password]);
});

test.each([
  [undefined, { runAsUser: 999, fsGroup: 999 }],
  [{ fsGroup: 2000 }, { runAsUser: 999, fsGroup: 2000 }],
  [{ runAsUser: 1001 }, { runAsUser: 1001 }],
  [{ runAsNonRoot: true, fsGroup: 2000 }, { fsGroup: 2000 }],
  [{}, {}],
])("the user of a Pod with the security context %j", (securityContext, expected) => {
  const { spec } = podTemplate(cluster({ securityContext }), 0, "valkey");
  const { runAsUser, fsGroup } = spec.securityContext;
  expect({ runAsUser, fsGroup }).toEqual(expected);
});

test("a replica announces a balancer's host name, unless Sentinels must find it", () => {
  const announced = { host: "lb.test", port: 6379 };
  const settings = (spec) => announceSettings({ mode: "failover", spec }, announced, "9.0.0");
  expect(settings({})["replica-announce-ip"]).toBe("lb.test");
  expect(settings({ sentinelRef: { name: "shared" } })).toEqual({});
});
