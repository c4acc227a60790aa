// ControlPlaneService on grpc-js.
import { type handleUnaryCall, Server, ServerCredentials, status } from "@grpc/grpc-js";
import { messageOf } from "../../lib/errors.ts";
import { ID_SHAPE } from "../decision/target.ts";
import type { ListenAddress, Routers } from "../protocol.ts";
import {
  controlPlaneService,
  type EvictRouteRequest,
  type PushRouteRequest,
} from "./definition.ts";

const MAX_REQUEST_BYTES = 16 << 10;
const MAX_NAME_LENGTH = 253;

class InvalidArgument extends Error {}

export function createService(
  { tls }: ListenAddress,
  routers: Routers,
  accepts: (key: string) => boolean,
) {
  const unary =
    <Request>(handle: (request: Request) => Promise<object>): handleUnaryCall<Request, object> =>
    (call, done) => {
      const key = String(call.metadata.get("authorization")[0] ?? "").replace(/^Bearer /i, "");
      if (!accepts(key)) {
        const details = "send the admin key or a control-plane key as `authorization: Bearer`";
        return done({ code: status.UNAUTHENTICATED, details });
      }
      handle(call.request).then(
        (response) => done(null, response),
        (error) => {
          const isInvalid = error instanceof InvalidArgument;
          const code = isInvalid ? status.INVALID_ARGUMENT : status.UNAVAILABLE;
          done({ code, details: messageOf(error) });
        },
      );
    };

  const server = new Server({ "grpc.max_receive_message_length": MAX_REQUEST_BYTES });
  server.addService(controlPlaneService, {
    PushRoute: unary(async (request: PushRouteRequest) => {
      await routers.push({
        id: checkedId(request.sandboxId),
        namespace: checkedName("namespace", request.namespace),
        podName: checkedName("pod_name", request.podName),
      });
      return {};
    }),
    EvictRoute: unary(async (request: EvictRouteRequest) => {
      await routers.evict(checkedId(request.sandboxId));
      return {};
    }),
    GetWaking: unary(async () => ({ sandboxIds: await routers.waking() })),
    GetLastActive: unary(async () => {
      const activity = [...(await routers.lastActive())];
      return { lastActive: Object.fromEntries(activity.map(([id, at]) => [id, timestamp(at)])) };
    }),
  });

  const credentials = tls
    ? ServerCredentials.createSsl(null, [
        { cert_chain: Buffer.from(tls.cert), private_key: Buffer.from(tls.key) },
      ])
    : ServerCredentials.createInsecure();
  return server.createConnectionInjector(credentials);
}

function checkedId(id: string): string {
  if (ID_SHAPE.test(checkedName("sandbox_id", id))) return id;
  throw new InvalidArgument("sandbox_id must be at most 128 letters, digits, '.', '_' or '-'");
}

function checkedName(field: string, name: string): string {
  if (name === "") throw new InvalidArgument(`${field} is required`);
  if (name.length <= MAX_NAME_LENGTH) return name;
  throw new InvalidArgument(`${field} is longer than ${MAX_NAME_LENGTH} characters`);
}

function timestamp(at: number): string {
  return new Date(at).toISOString().replace(/\.\d+Z$/, "Z");
}
