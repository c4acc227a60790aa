// With TLS, a client's last bytes and its close can come in one read, so pausing holds neither back.
import { expect, test } from "bun:test";
import { once } from "node:events";
import { Client } from "../../../../src/router/gateway/client.ts";
import { LAST_BYTES_TIMEOUT_MS, Pool } from "../../../../src/router/gateway/pool.ts";
import { until } from "../rig.ts";
import { head, rawOrigin, SWITCHING, UPGRADE } from "./wire.ts";

/** More than the kernel holds for a socket that is not read. */
const LAST_READ = Buffer.alloc(48 << 20, "davit");

/** A tunnel whose client has sent its last bytes and gone, while the origin read nothing. */
async function abandonedTunnel(origin) {
  const pool = new Pool();
  const sandbox = { uid: "uid", ip: "127.0.0.1", lastActive: 0 };
  const dispatcher = {
    route: () => ({ kind: "forward", sandbox, target: { port: origin.port } }),
    requestText: () => "GET / HTTP/1.1\r\n\r\n",
  };
  let isAnswered = false;
  const socket = {
    remoteAddress: "127.0.0.1",
    write(_bytes, _start, size) {
      isAnswered = true;
      return size;
    },
    pause() {},
    resume() {},
  };
  const client = new Client(socket, { dispatcher, pool, scheme: "https", isDraining: false });
  client.onData(Buffer.from(head(origin.port, "GET /", UPGRADE)));
  await until(() => origin.text);
  const [end] = origin.sockets;
  end.removeAllListeners("data").pause().write(SWITCHING);
  await until(() => isAnswered);
  client.onData(LAST_READ);
  client.onClosed();
  async function readAll() {
    const pieces = [];
    await once(end.on("data", (bytes) => pieces.push(bytes)).resume(), "close");
    return Buffer.concat(pieces);
  }
  return { pool, readAll };
}

test("a tunnel's last bytes reach a sandbox that is slow to read them", async () => {
  using origin = await rawOrigin();
  const { pool, readAll } = await abandonedTunnel(origin);
  pool.sweep(Date.now() + LAST_BYTES_TIMEOUT_MS / 2);
  expect((await readAll()).equals(LAST_READ)).toBe(true);
});

test.each([
  ["never reads them", (pool) => pool.sweep(Date.now() + LAST_BYTES_TIMEOUT_MS + 1)],
  ["has ended", (pool) => pool.closePod("uid")],
])("they are not kept for a sandbox that %s", async (_, giveUp) => {
  using origin = await rawOrigin();
  const { pool, readAll } = await abandonedTunnel(origin);
  giveUp(pool);
  expect((await readAll()).length).toBeLessThan(LAST_READ.length);
});
