// A plain ExtProc server on grpc-js that does davit's work for a routed request.
// Usage: bun grpc-js.ts PORT WORKLOAD_FILE
import { Server, ServerCredentials, type ServerDuplexStream } from "@grpc/grpc-js";
import { Keyring } from "../../src/router/decision/keyring.ts";
import { externalProcessor } from "../router/envoy-protos.ts";
import type { Workload } from "../router/workload.ts";

interface Request {
  requestHeaders: { headers: { headers: { key: string; rawValue: Buffer }[] } };
}

const [listenPort, file] = process.argv.slice(2);
const workload: Workload = await Bun.file(file ?? "").json();
const sandboxes = new Map(workload.pods.map((pod) => [pod.id, { ...pod }]));
const keys = new Keyring(workload.keys);

function overwrite(key: string, value: string) {
  return { header: { key, rawValue: Buffer.from(value) }, appendAction: 2 };
}

function decide({ requestHeaders }: Request): object {
  const header = (name: string) =>
    requestHeaders.headers.headers.find(({ key }) => key === name)?.rawValue.toString() ?? "";
  const sandbox = sandboxes.get(header("x-sandbox-id"));
  const port = Number(header("x-sandbox-port"));
  if (!(port >= 1 && port <= 65535)) return { immediateResponse: { status: { code: 400 } } };
  if (!sandbox || sandbox.namespace !== keys.scopeOf(header("agentbox-api-key"))) {
    return { immediateResponse: { status: { code: 404 } } };
  }
  sandbox.lastActive = Date.now();
  const setHeaders = [
    overwrite("x-envoy-original-dst-host", `${sandbox.ip}:${port}`),
    overwrite("x-davit-sandbox", sandbox.id),
  ];
  const headerMutation = { setHeaders, removeHeaders: ["agentbox-api-key"] };
  return { requestHeaders: { response: { headerMutation } } };
}

const server = new Server({ "grpc.enable_channelz": 0 });
server.addService(externalProcessor, {
  Process(stream: ServerDuplexStream<Request, object>) {
    stream.on("data", (request) => stream.write(decide(request)));
    stream.on("end", () => stream.end());
  },
});
server.bindAsync(`127.0.0.1:${listenPort}`, ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
  console.log("ready");
});
