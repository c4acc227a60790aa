import { afterAll, expect, setDefaultTimeout, test } from "bun:test";
import { Client, credentials, Metadata } from "@grpc/grpc-js";
import { remoteRouters } from "../../../../src/router/control-plane/remote.ts";
import * as rig from "../rig.ts";

setDefaultTimeout(60_000);
const { pod, to } = rig;
const UUID = "0198c1de-7a5b-7c3d-8e4f-0123456789ab";

const app = rig.echoServer();
const routers = await rig.readyRouters([pod(UUID, { signed: false }), pod("one")], { threads: 2 });
const address = `127.0.0.1:${routers.ports.controlPlane}`;
const wire = new Client(address, credentials.createInsecure());
afterAll(async () => {
  wire.close();
  await routers.drain();
  app.stop();
});

/** On new connections, so that both threads get some. */
async function statuses(id: string) {
  const url = `http://127.0.0.1:${routers.ports.gateway}/`;
  const init = { headers: to(id, app.port), keepalive: false };
  const responses = await Promise.all(Array.from({ length: 16 }, () => fetch(url, init)));
  return [...new Set(responses.map(({ status }) => status))];
}

/** Sends bytes as they are, so that our own .proto is not the judge of compatibility. */
function call(method: string, fields: string[] | Buffer, authorization?: string) {
  const request = Array.isArray(fields)
    ? Buffer.from(fields.flatMap((it, i) => [((i + 1) << 3) | 2, it.length, ...Buffer.from(it)]))
    : fields;
  const metadata = new Metadata();
  if (authorization) metadata.set("authorization", authorization);
  const path = `/sandbox.ctrlplane.v1.ControlPlaneService/${method}`;
  const same = (bytes: Buffer) => bytes;
  return new Promise<{ code: number; text: string }>((resolve) =>
    wire.makeUnaryRequest(path, same, same, request, metadata, (error, reply) =>
      resolve({ code: error?.code ?? 0, text: error?.details ?? reply.toString("latin1") }),
    ),
  );
}

test("a push and an eviction reach every thread before they return", async () => {
  expect(await statuses(UUID)).toEqual([404]);
  const key = `Bearer ${rig.CONTROL_KEY}`;
  expect((await call("PushRoute", [UUID, "team-a", `pod-${UUID}`], key)).code).toBe(0);
  expect(await statuses(UUID)).toEqual([200]);
  const { text } = await call("GetLastActive", [], rig.ADMIN_KEY);
  expect(text).toMatch(new RegExp(`^\n<\n\\$${UUID}\x12\x14\\d{4}-\\d\\d-\\d\\dT[\\d:]{8}Z$`));
  expect((await call("EvictRoute", [UUID], key)).code).toBe(0);
  expect(await statuses(UUID)).toEqual([404]);
  expect((await call("EvictRoute", ["never-known"], key)).code).toBe(0);
});

test.each([undefined, "Bearer ", "Bearer wrong", `Bearer ${rig.TENANT_KEY}`])(
  "authorization %p is refused",
  async (authorization) => {
    for (const method of ["PushRoute", "EvictRoute", "GetLastActive"]) {
      expect((await call(method, ["one", "a", "b"], authorization)).code).toBe(16);
    }
  },
);

test("bad input is refused by name", async () => {
  const push = (fields) => call("PushRoute", fields, rig.ADMIN_KEY);
  expect(await push([])).toEqual({ code: 3, text: "sandbox_id is required" });
  expect(await push(["a"])).toEqual({ code: 3, text: "namespace is required" });
  expect(await push(["a", "b"])).toEqual({ code: 3, text: "pod_name is required" });
  expect((await push(["a\r\n", "b", "c"])).code).toBe(3);
  expect((await push(Buffer.from([0x0b, 0xff]))).code).toBe(13);
  expect((await push(Buffer.alloc(20_000))).code).toBe(8);
  const stranger = rig.rawClient(routers.ports.controlPlane);
  stranger.send("GET / HTTP/1.1\r\nHost: x\r\n\r\n");
  await rig.until(() => stranger.closed);
  expect((await call("GetLastActive", [], rig.ADMIN_KEY)).code).toBe(0);
  expect(routers.errors).toEqual([]);
});

test("remote routers are all told, and one that is away fails the call", async () => {
  const addresses = [`127.0.0.1:${rig.freePort()}`, `localhost:${routers.ports.controlPlane}`];
  const remote = remoteRouters({ addresses, key: () => rig.CONTROL_KEY });
  await expect(remote.lastActive()).rejects.toThrow(addresses[0]);
  await expect(remote.evict("one")).rejects.toThrow(addresses[0]);
  expect(await statuses("one")).toEqual([404]);
  remote.close();
});

test("TLS is verified, and whole seconds never make a sandbox look idle early", async () => {
  const lastActive = 1_700_000_000_500;
  const controlPlane = { host: "127.0.0.1", port: rig.freePort(), tls: rig.certificate() };
  const secure = await rig.readyRouters([pod("one", { lastActive })], { controlPlane });
  for (const host of ["localhost", "127.0.0.1"]) {
    const options = {
      addresses: [`${host}:${secure.ports.controlPlane}`],
      key: () => rig.ADMIN_KEY,
    };
    const trusting = remoteRouters({ ...options, tls: { ca: rig.certificate().cert } });
    const wary = remoteRouters({ ...options, tls: {} });
    expect(await trusting.lastActive()).toEqual(new Map([["one", lastActive + 499]]));
    await expect(wary.lastActive()).rejects.toThrow("UNAVAILABLE");
    trusting.close();
    wary.close();
  }
  await secure.drain();
});
