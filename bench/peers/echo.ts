// Agrees to any upgrade, and then sends back what it gets.
// Usage: bun echo.ts PORT FILE_OF_HOSTS
import { createServer } from "node:net";

const [port, file] = process.argv.slice(2);
// HAProxy checks this answer to the one key that the load sends.
const accept = Bun.SHA1.hash(
  "AAAAAAAAAAAAAAAAAAAAAA==258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
  "base64",
);
const AGREED = `HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`;

for (const host of await Bun.file(file ?? "").json())
  createServer({ noDelay: true }, (socket) =>
    socket
      .on("error", () => undefined)
      .once("data", () => {
        socket.write(AGREED);
        socket.pipe(socket);
      }),
  ).listen({ host, port: Number(port), backlog: 1024 });
console.log("ready");
