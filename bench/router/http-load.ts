// HTTP/1.1 load that names a different sandbox in each request, which h2load cannot do.
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";

const HOST = "127.0.0.1";
const OPENED_AT_ONCE = 100;

export interface Entrance {
  readonly port: number;
  /** The certificate to trust, if it speaks TLS. */
  readonly ca?: string | undefined;
}

export function requestText(path: string, headers: Record<string, string>): string {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  return `GET ${path} HTTP/1.1\r\nHost: sandbox.example.com\r\n${lines.join("")}\r\n`;
}

async function open({ port, ca }: Entrance): Promise<Socket> {
  const socket = ca ? connectTls({ host: HOST, port, ca }) : connect({ host: HOST, port });
  await once(socket, ca ? "secureConnect" : "connect");
  return socket.setNoDelay(true);
}

/** Sends `message`, and resolves once a head with `status`, if one is due, and `bytes` more have come. */
export function exchange(
  socket: Socket,
  message: string | Uint8Array,
  bytes: number,
  status?: number,
): Promise<void> {
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  let [left, hasHead] = [bytes, status === undefined];
  const onClose = () => reject(new Error("the proxy closed a connection"));
  const onData = (chunk: Buffer): void => {
    // On loopback a head arrives in one piece.
    const start = hasHead ? 0 : chunk.indexOf("\r\n\r\n") + 4;
    if (!hasHead && chunk.toString("latin1", 9, 12) !== String(status))
      reject(new Error(`a wrong reply: ${chunk.toString("latin1", 0, 300)}`));
    hasHead = true;
    left -= chunk.length - start;
    if (left < 0) reject(new Error("a reply is too long"));
    if (left > 0) return;
    socket.off("data", onData).off("close", onClose);
    resolve();
  };
  socket.on("data", onData).on("close", onClose).write(message);
  return promise;
}

export class Connections implements Disposable {
  readonly #sockets: Socket[] = [];

  /** With `upgrades`, each connection first becomes a tunnel by one of those requests. */
  static async open(
    entrance: Entrance,
    count: number,
    upgrades: readonly string[] = [],
  ): Promise<Connections> {
    const all = new Connections();
    for (let at = 0; at < count; at += OPENED_AT_ONCE) {
      const some = Array.from({ length: Math.min(OPENED_AT_ONCE, count - at) }, async (_, i) => {
        const socket = (await open(entrance)).on("error", () => undefined);
        all.#sockets.push(socket);
        const upgrade = upgrades[(at + i) % upgrades.length];
        if (upgrade) await exchange(socket, upgrade, 0, 101);
      });
      await Promise.all(some);
    }
    return all;
  }

  /** Each connection sends its next message once the last is answered. */
  async run(
    total: number,
    send: (socket: Socket, index: number) => Promise<void>,
  ): Promise<number> {
    let next = 0;
    await Promise.all(
      this.#sockets.map(async (socket) => {
        while (next < total) await send(socket, next++);
      }),
    );
    return total;
  }

  [Symbol.dispose](): void {
    for (const socket of this.#sockets) socket.destroy();
  }
}
