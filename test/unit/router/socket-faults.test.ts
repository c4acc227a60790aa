import { expect, test } from "bun:test";
import { connect } from "node:http2";
import { serveExtProc } from "../../../src/router/extproc/server.ts";
import { PATHS } from "../../../src/router/extproc/services.ts";
import { newRequestCounts } from "../../../src/router/request-counts.ts";
import { Router } from "../../../src/router/router.ts";
import {
  FAULT_INTERVAL_MS,
  type SocketFault,
  SocketFaults,
  socketFaults,
} from "../../../src/router/socket-faults.ts";
import { freePort, pod, rawClient, readyRouters, settings, until } from "./rig.ts";

function reportsOf(faults: SocketFaults) {
  const reports: SocketFault[] = [];
  faults.onReport = (fault) => reports.push(fault);
  return reports;
}

test("one fault is reported per interval, with the number skipped", () => {
  const faults = new SocketFaults();
  const reports = reportsOf(faults);
  for (const now of [0, 1, FAULT_INTERVAL_MS - 1, FAULT_INTERVAL_MS, 2 * FAULT_INTERVAL_MS]) {
    faults.note("gateway", "a secret", now);
  }
  expect(reports.map(({ skipped }) => skipped)).toEqual([0, 2, 0]);
  expect(JSON.stringify(reports)).not.toContain("secret");
});

test("an exception closes its connection and is reported without its message", async () => {
  const reports = reportsOf(socketFaults);
  const router = new Router(settings(), newRequestCounts());
  router.route = () => {
    throw new RangeError("a secret\n    at another secret");
  };
  const port = freePort();
  const server = serveExtProc({ host: "127.0.0.1", port }, false, router);
  const session = connect(`http://127.0.0.1:${port}`).on("error", () => {});
  const emptyRequestHeaders = Buffer.from([0, 0, 0, 0, 2, 0x12, 0]);
  session
    .request({ ":method": "POST", ":path": PATHS[0], "content-type": "application/grpc" })
    .on("error", () => {})
    .end(emptyRequestHeaders);
  await until(() => session.destroyed);
  await server.drain(Date.now());

  expect(reports).toMatchObject([{ socket: "extProc", error: "RangeError" }]);
  expect(reports[0]?.stack[0]).toContain("socket-faults.test.ts");
  expect(JSON.stringify(reports)).not.toContain("secret");
}, 40_000);

test("a fault in a router thread's gateway reaches the log", async () => {
  // Comparing a token with none throws.
  const routers = await readyRouters([pod("one", { token: undefined })]);
  const { socket } = rawClient(routers.ports.gateway);
  socket.write("GET /sandboxes/one/80/ HTTP/1.1\r\nHost: a\r\nX-Access-Token: b\r\n\r\n");
  await until(() => socket.destroyed && routers.errors.length > 0);
  await routers.drain();
  expect(routers.errors).toMatchObject([{ socket: "gateway", error: "TypeError", skipped: 0 }]);
}, 40_000);
