// Stock clients, which check a certificate against the IP that a redirect or a Sentinel gave them.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { join } from "node:path";
import { Pods, Services } from "../../src/kube/builtin.ts";
import { ValkeyClusters } from "../../src/valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { kube } from "../support/cluster.ts";
import { output, ROOT } from "../support/command.ts";
import { startValkeyRig, VALKEY } from "../support/valkey.ts";

let rig;
beforeAll(async () => {
  rig = await startValkeyRig();
});
afterAll(() => rig.stop());

async function runClients(name) {
  const { namespace } = rig;
  const domain = `${namespace}.svc.cluster.local`;
  const hosts = {};
  for (const { metadata, spec } of await kube.list(Services, { namespace }))
    hosts[`${metadata.name}.${domain}`] = spec.clusterIP;
  for (const { spec, status } of await kube.list(Pods, { namespace }))
    hosts[`${spec.hostname}.${spec.subdomain}.${domain}`] = status.podIP;
  const stdin = JSON.stringify({ hosts, secret: await rig.secret(`${name}-connection`) });
  const python = join(ROOT, ".tools/clients/bin/python");
  return output([python, join(import.meta.dir, "clients.py")], { stdin });
}

test.each([
  ["cluster", ValkeyClusters, { shards: 2, replicasPerShard: 0 }],
  ["set", ValkeyFailovers, { sentinel: {} }],
])(
  "redis-py and valkey-py connect to a %s with TLS and names checked",
  async (name, kind, spec) => {
    const instance = await rig.create(kind, name, { image: VALKEY, tls: {}, ...spec });
    await instance.until();
    expect(await runClients(name)).toBe("redis abcd\nvalkey abcd\n");
    await instance.patch({ access: { podServices: false } });
    await instance.until();
    await expect(runClients(name)).rejects.toThrow("IP address mismatch");
    await rig.clear();
  },
);
