// Both ends of the gateway as plain sockets, to see the very bytes.
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { ADMIN_KEY } from "../rig.ts";

export function head(port: number, line = "GET /", more = "", id = "one") {
  const routing = `x-sandbox-id: ${id}\r\nx-sandbox-port: ${port}\r\nagentbox-api-key: ${ADMIN_KEY}`;
  return `${line} HTTP/1.1\r\nHost: h\r\n${routing}\r\n${more}\r\n`;
}

export async function rawOrigin(onData: (socket: Socket, text: string) => void = () => {}) {
  const sockets: Socket[] = [];
  const origin = {
    sockets,
    text: "",
    port: 0,
    [Symbol.dispose]() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.push(socket);
    socket.on("error", () => {});
    socket.on("data", (bytes) => {
      origin.text += bytes.toString("latin1");
      onData(socket, bytes.toString("latin1"));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  origin.port = server.address().port;
  return origin;
}

export const OK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
export const UPGRADE = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
export const SWITCHING = `HTTP/1.1 101 Switching Protocols\r\n${UPGRADE}\r\n`;
