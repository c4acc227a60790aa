import { afterAll, expect, setDefaultTimeout, test } from "bun:test";
import { UserError } from "../../../src/lib/errors.ts";
import { startRouters } from "../../../src/router/threads/threads.ts";
import * as rig from "./rig.ts";

setDefaultTimeout(60_000);
const { pod, to, until } = rig;
const app = rig.echoServer();
afterAll(app.stop);

async function status(routers, id: string, host = "127.0.0.1") {
  const init = { headers: to(id, app.port), keepalive: false };
  return (await fetch(`http://${host}:${routers.ports.gateway}/`, init)).status;
}

test("a port that another davit's threads share is still refused, by name", async () => {
  const first = await rig.readyRouters([], { threads: 2 });
  for (const name of ["extProc", "gateway", "controlPlane"]) {
    const taken = { host: "127.0.0.1", port: first.ports[name] };
    const error = await startRouters(rig.settings({ threads: 2, [name]: taken }), console).catch(
      (it) => it,
    );
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toContain(`127.0.0.1:${taken.port} (listen.${name})`);
  }
  await first.drain();
});

test("a certificate that does not parse is the user's error", async () => {
  const gateway = { host: "127.0.0.1", port: 0, tls: { cert: "no", key: "no" } };
  await expect(startRouters(rig.settings({ gateway }), console)).rejects.toThrow(UserError);
});

test("until its view is confirmed, and once that is stale, a router is not ready", async () => {
  const routers = await startRouters(rig.settings({ maxStalenessMs: 60_000 }), console);
  routers.setKeys(rig.KEYS);
  routers.setPod(pod("one"));
  const state = async () => {
    await routers.flush();
    return [routers.notReady(), await status(routers, "one")];
  };
  expect(await state()).toEqual([expect.stringContaining("not seen"), 503]);
  routers.confirm(Date.now());
  expect(await state()).toEqual([undefined, 200]);
  routers.confirm(Date.now() - 61_000);
  expect(await state()).toEqual([expect.stringContaining("last confirmed"), 503]);
  expect(routers.counters().requests.filter(({ count }) => count > 0)).toEqual([
    { listener: "gateway", outcome: "routed", count: 1 },
    { listener: "gateway", outcome: "503", count: 2 },
  ]);
  await routers.drain();
});

test("activity covers every thread, also after a drain", async () => {
  const ids = Array.from({ length: 24 }, (_, i) => `s${i}`);
  const routers = await rig.readyRouters(
    [...ids, "unused"].map((id) => pod(id)),
    { threads: 3 },
  );
  for (const id of ids) expect(await status(routers, id)).toBe(200);
  expect(new Set((await routers.lastActive()).keys())).toEqual(new Set(ids));
  await routers.drain();
  expect(new Set((await routers.lastActive()).keys())).toEqual(new Set(ids));
});

test("threads that die come back with all they knew, and nothing looks idle", async () => {
  const pods = [pod("one"), pod("pushed", { signed: false }), pod("evicted")];
  const routers = await rig.readyRouters(pods, { threads: 2 });
  await routers.push({ id: "pushed", namespace: "team-a", podName: "pod-pushed" });
  await routers.evict("evicted");
  const held = fetch(`http://127.0.0.1:${routers.ports.gateway}/hold`, {
    headers: to("one", app.port),
  });
  const wasCut = held.then(
    () => false,
    () => true,
  );
  await until(() => app.held.length === 1);

  const diedAt = Date.now();
  process.emit("SIGUSR2");
  expect(routers.notReady()).toContain("restarting");
  await expect(routers.lastActive()).rejects.toThrow("a router thread ended");
  routers.setPod(pod("meanwhile"));
  await until(() => routers.notReady() === undefined);

  expect(await wasCut).toBe(true);
  expect((await routers.lastActive()).get("one")).toBeGreaterThanOrEqual(diedAt);
  const ids = ["one", "pushed", "evicted", "meanwhile"];
  for (let round = 0; round < 8; round++) {
    expect(await Promise.all(ids.map((id) => status(routers, id)))).toEqual([200, 200, 404, 200]);
  }
  expect(routers.counters()).toMatchObject({ routes: 4, restarts: 2 });
  app.release();
  await routers.drain();
});

test("ExtProc and the gateway answer while the main thread is blocked", async () => {
  const routers = await rig.readyRouters([pod("one")]);
  const script = `
    import { Client, credentials } from "@grpc/grpc-js";
    import { destination, headersMessage, Process } from "./extproc/envoy-protos.ts";
    const client = new Client("127.0.0.1:${routers.ports.extProc}", credentials.createInsecure());
    const stream = client.makeBidiStreamRequest(Process.path, Process.requestSerialize, Process.responseDeserialize);
    stream.write(headersMessage(${JSON.stringify(to("one", 80))}));
    const reply = await new Promise((resolve) => stream.once("data", resolve));
    console.log(destination(reply), (await fetch("http://127.0.0.1:${routers.ports.gateway}/")).status + "");
    process.exit(0);`;
  const options = { cwd: import.meta.dir, timeout: 40_000 };
  const { stdout } = Bun.spawnSync([process.execPath, "--eval", script], options);
  expect(stdout.toString()).toBe("127.0.0.1:80 200\n");
  await routers.drain();
});

test("it listens on IPv6 addresses", async () => {
  // An IPv6 socket that also works where the loopback interface has no ::1.
  const six = { host: "::ffff:127.0.0.1", port: 0 };
  const routers = await rig.readyRouters([pod("one")], {
    extProc: six,
    gateway: six,
    controlPlane: six,
  });
  expect(await status(routers, "one")).toBe(200);
  await routers.drain();
});
