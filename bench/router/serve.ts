// davit's router threads, fed from a file where the product has its informer.
// Usage: bun serve.ts EXT_PROC_PORT WORKLOAD_FILE [GATEWAY_PORT]
import { startRouters } from "../../src/router/threads/threads.ts";
import type { Workload } from "./workload.ts";

const [extProcPort, file, gatewayPort] = process.argv.slice(2);
const on = (port = "0") => ({ host: "127.0.0.1", port: Number(port) });
const routers = await startRouters(
  {
    threads: 1,
    extProc: on(extProcPort),
    gateway: on(gatewayPort),
    controlPlane: on(),
    domain: "sandbox.example.com",
    maxStalenessMs: 3_600_000,
  },
  console,
);
const { pods, keys }: Workload = await Bun.file(file ?? "").json();
routers.setKeys(keys);
for (const pod of pods) routers.setPod(pod);
routers.confirm(Date.now());
await routers.flush();
console.log("ready");
