import { expect, test } from "bun:test";
import { KeyStore } from "../../../src/http/keys/key-store.ts";
import { tenantKeySecret } from "../../../src/http/keys/secrets.ts";
import { Namespaces, Secrets } from "../../../src/kube/builtin.ts";
import { sha256 } from "../../../src/lib/digest.ts";
import { settle } from "../../support/clock.ts";
import { FakeApi } from "../../support/fake-api.ts";

async function remake(kube, name) {
  const old = await kube.get(Namespaces, { name });
  if (old) await kube.delete(Namespaces, old);
  const made = await kube.create(Namespaces, { metadata: { name } });
  await settle();
  return made.metadata.uid;
}

async function startStore(api) {
  const keys = new KeyStore(api.process().context, {}, 30);
  await settle();
  return keys;
}

const addKey = ({ kube }, namespaceUid) =>
  kube.create(
    Secrets,
    tenantKeySecret("key", { namespace: "team", namespaceUid, name: "" }, "davit-system"),
  );

/** For the APIs, and for the router. */
const opens = (keys) => [
  keys.callerOf(sha256("key"))?.namespace,
  keys.hashes.tenants[sha256("key")],
];

test("a key does not open a later namespace of the same name", async () => {
  using api = new FakeApi();
  await addKey(api, await remake(api.kube, "team"));
  const keys = await startStore(api);
  expect(opens(keys)).toEqual(["team", "team"]);
  await remake(api.kube, "team");
  expect(opens(keys)).toEqual([undefined, undefined]);
});

test.each([true, false])(
  "a key of the first release is bound when first seen (stored in time: %p)",
  async (inTime) => {
    using api = new FakeApi();
    await remake(api.kube, "team");
    await addKey(api, undefined);
    const keys = await startStore(api);
    expect(opens(keys)).toEqual(["team", "team"]);
    if (inTime) await keys.provide();
    await remake(api.kube, "team");
    await keys.provide();
    for (const replica of [keys, await startStore(api)])
      expect(opens(replica)).toEqual([undefined, undefined]);
  },
);

test("a key of the first release whose namespace was already gone opens nothing", async () => {
  using api = new FakeApi();
  await addKey(api, undefined);
  const keys = await startStore(api);
  await keys.provide();
  await remake(api.kube, "team");
  expect(opens(keys)).toEqual([undefined, undefined]);
});

test("taking the UID off a key's Secret binds the key to the present namespace", async () => {
  using api = new FakeApi();
  const secret = await addKey(api, await remake(api.kube, "team"));
  const keys = await startStore(api);
  await remake(api.kube, "team");
  const annotations = { "davit.dev/namespace-uid": null };
  await api.kube.patch(Secrets, secret.metadata, { metadata: { annotations } });
  await settle();
  await keys.provide();
  await settle();
  expect(opens(keys)).toEqual(["team", "team"]);
  await remake(api.kube, "team");
  expect(opens(await startStore(api))).toEqual([undefined, undefined]);
});
