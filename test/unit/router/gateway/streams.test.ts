// Back-pressure. The router runs in a process of its own, so that its memory can be told apart.
import { afterAll, describe, expect, setDefaultTimeout, test } from "bun:test";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { connect as connectTls } from "node:tls";
import * as rig from "../rig.ts";
import { head, SWITCHING, UPGRADE } from "./wire.ts";

setDefaultTimeout(180_000);
const MB = 1 << 20;
const BLOCK = Buffer.from(crypto.getRandomValues(new Uint8Array(MB)));

async function routerProcess(tls: object | undefined) {
  const script = `
    import { pod, readyRouters } from "../rig.ts";
    const gateway = { host: "127.0.0.1", port: ${rig.freePort()}, tls: ${JSON.stringify(tls)} };
    console.log(String((await readyRouters([pod("one")], { gateway })).ports.gateway));`;
  const child = Bun.spawn([process.execPath, "--eval", script], { cwd: import.meta.dir });
  const port = Number(Buffer.from((await child.stdout.getReader().read()).value).toString());
  const peak = () =>
    Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))[1]) * 1024;
  return { child, port, peak };
}

/** The reader stops until the writer stalls. Then all must arrive, unchanged. */
async function transfer(from, to, megabytes: number, isLast = false) {
  const stalledAt = await rig.writeUntilStalled(from, BLOCK, megabytes);
  expect(stalledAt).toBeLessThan(Math.min(megabytes, 100));
  let [size, actual, expected] = [0, 0, 0];
  const take = (bytes: Buffer) => {
    size += bytes.length;
    actual = Bun.hash.crc32(bytes, actual);
  };
  to.on("data", take).resume();
  for (let sent = 0; sent < megabytes; sent++) {
    expected = Bun.hash.crc32(BLOCK, expected);
    if (sent >= stalledAt && !from.write(BLOCK)) await once(from, "drain");
  }
  if (isLast) from.end();
  await rig.until(() => size >= megabytes * MB);
  to.off("data", take).pause();
  expect([size, actual]).toEqual([megabytes * MB, expected]);
}

async function passHead(from, to, text: string) {
  const arrived = once(to.resume(), "data");
  from.write(text);
  await arrived;
  to.pause();
}

describe.each([
  ["plain", 1024],
  ["TLS", 128],
])("%s", async (kind, megabytes) => {
  let router: Awaited<ReturnType<typeof routerProcess>>;
  afterAll(() => router?.child.kill());

  async function bothEnds(line: string, more: string) {
    router ??= await routerProcess(kind === "TLS" ? rig.certificate() : undefined);
    const server = createServer();
    await once(server.listen(0, "127.0.0.1"), "listening");
    const address = { host: "127.0.0.1", port: router.port, ca: rig.certificate().cert };
    const client = kind === "TLS" ? connectTls(address) : connect(address);
    client.write(head(server.address().port, line, more));
    const [origin] = await once(server, "connection");
    await once(origin, "data");
    server.close();
    return { client, origin: origin.pause() };
  }

  test(`${megabytes} MB go up and down past a reader that stalls, in flat memory`, async () => {
    const length = `Content-Length: ${megabytes * MB}\r\n`;
    const { client, origin } = await bothEnds("PUT /", `${length}Connection: close\r\n`);
    const before = router.peak();
    await transfer(client, origin, megabytes);
    await passHead(origin, client, `HTTP/1.1 200 OK\r\n${length}\r\n`);
    await transfer(origin, client, megabytes, true);
    expect(router.peak() - before).toBeLessThan(200 * MB);
    client.resume();
    await rig.until(() => client.readableEnded);
    client.destroy();
  });

  test.each(["client", "origin"])(
    "a tunnel delivers all that the %s sent before closing",
    async (side) => {
      const { client, origin } = await bothEnds("GET /", UPGRADE);
      await passHead(origin, client, SWITCHING);
      const [from, to] = side === "client" ? [client, origin] : [origin, client];

      await transfer(from, to, 128, true);
      to.resume();
      await rig.until(() => to.readableEnded);
    },
  );
});
