// Which volumes an instance may mount, and which it may delete.

import { afterAll, afterEach, beforeAll, expect, test } from "bun:test";
import { PersistentVolumeClaims } from "../../../src/kube/builtin.ts";
import { ownerReference } from "../../../src/runtime/ownership/marks.ts";
import { ValkeyClusters } from "../../../src/valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../../src/valkey/failover/kind.ts";
import { kube } from "../../support/cluster.ts";
import { patiently, startValkeyRig, VALKEY } from "../../support/valkey.ts";

let rig;
beforeAll(async () => {
  rig = await startValkeyRig();
});
afterEach(() => rig.clear());
afterAll(() => rig.stop());

const storage = { capacity: "10Mi" };

async function claimsOf(name) {
  const all = await kube.list(PersistentVolumeClaims, { namespace: rig.namespace });
  return all
    .filter(({ metadata }) => metadata.name.startsWith(`data-${name}-`))
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .map(({ metadata }) => metadata.uid);
}

/** Kubernetes has then collected all that it will. */
async function remove({ ref, kind }, ...flags) {
  await rig.kubectl("delete", `${kind.plural}/${ref.name}`, ...flags);
  await patiently(async () => (await rig.kubectl("get", "pods", "-o", "name")) === "");
}

test("an instance with no storage leaves the volumes of an earlier one alone", async () => {
  const spec = { image: VALKEY, replicasPerShard: 0 };
  const first = await rig.create(ValkeyClusters, "again", { ...spec, shards: 2, storage });
  await first.until();
  const claims = await claimsOf("again");
  expect(claims).toHaveLength(2);
  await remove(first);
  await (await rig.create(ValkeyClusters, "again", { ...spec, shards: 1 })).until();
  expect(await claimsOf("again")).toEqual(claims);
});

test.each([
  ["cluster", ValkeyClusters, { shards: 1, replicasPerShard: 0 }, "background"],
  ["failover", ValkeyFailovers, { replicas: 0 }, "foreground"],
])("the last word on retain counts, even if a %s is paused", async (name, kind, spec, cascade) => {
  const disposable = { ...storage, retain: false };
  const instance = await rig.create(kind, name, { ...spec, image: VALKEY, storage: disposable });
  await instance.until();
  const claims = await claimsOf(name);
  expect(claims).toHaveLength(1);
  await instance.patch({ paused: true, storage: { retain: true } });
  await remove(instance, `--cascade=${cascade}`);
  expect(await claimsOf(name)).toEqual(claims);
});

test("a set that is deleted just after a handover comes back with the same primary", async () => {
  const spec = { image: VALKEY, replicas: 1, storage };
  const first = await rig.create(ValkeyFailovers, "handed", spec);
  await first.until();
  const keys = await first.fill();
  await rig.cli("failover", "handed");
  const heir = (await first.read()).status.primary.pod;
  await remove(first);
  const second = await rig.create(ValkeyFailovers, "handed", spec);
  expect((await second.until()).status.primary.pod).toBe(heir);
  expect(await second.missing(keys)).toEqual([]);
});

test("a stranger's volume with the name that a Pod would mount is a conflict", async () => {
  await kube.create(PersistentVolumeClaims, {
    metadata: { namespace: rig.namespace, name: "data-cache-0" },
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } },
  });
  const set = await rig.create(ValkeyFailovers, "cache", { image: VALKEY, replicas: 0, storage });
  const { health } = await set.until("stalled", "Conflict");
  expect(health.message).toContain("data-cache-0");
  expect(await set.pods()).toEqual([]);
  await rig.kubectl("annotate", "pvc/data-cache-0", /annotation (\S+)\.$/.exec(health.message)[1]);
  await set.until();
});

test("a claim loses the first release's owner reference, and an orphaning delete keeps it", async () => {
  const spec = { image: VALKEY, replicas: 0, storage: { ...storage, retain: false } };
  const set = await rig.create(ValkeyFailovers, "old", spec);
  const owner = ownerReference(await set.until());
  const ref = { namespace: rig.namespace, name: "data-old-0" };
  const ownerReferences = [{ ...owner, controller: false }];
  const { metadata } = await kube.patch(PersistentVolumeClaims, ref, {
    metadata: { ownerReferences },
  });
  await patiently(
    async () => !(await kube.get(PersistentVolumeClaims, ref)).metadata.ownerReferences,
  );
  await rig.kubectl("delete", "vkf/old", "--cascade=orphan");
  expect(await claimsOf("old")).toEqual([metadata.uid]);
  await rig.kubectl("delete", "statefulset/old");
});

test.each([
  ["set", ValkeyFailovers, { replicas: 0 }, "set-0"],
  ["shard", ValkeyClusters, { shards: 1, replicasPerShard: 0 }, "shard-0-0"],
])("the data of a %s moves off a volume that is being deleted", async (name, kind, spec, pod) => {
  const instance = await rig.create(kind, name, { ...spec, image: VALKEY, storage });
  await instance.until();
  const keys = await instance.fill();
  const uids = await instance.uids();
  await rig.kubectl("delete", `pvc/data-${pod}`, "--wait=false");
  await instance.untilReplaced(uids);
  await patiently(async () => (await claimsOf(name)).length === 1);
  expect(await instance.missing(keys)).toEqual([]);
});
