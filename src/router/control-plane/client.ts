// ControlPlaneService's client for one address.
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import { Client, credentials, Metadata, type MethodDefinition } from "@grpc/grpc-js";
import type { Routers } from "../protocol.ts";
import { controlPlaneService } from "./definition.ts";

const CALL_TIMEOUT_MS = 3000;
const MAX_RESPONSE_BYTES = 64 << 20;

export interface RouterAddress {
  /** `ip:port`. */
  readonly address: string;
  /** The name that its certificate must carry. */
  readonly host: string;
}

export function connectRouter(
  peer: RouterAddress,
  key: () => string,
  tls: { readonly ca?: string } | undefined,
): Routers & { close(): void } {
  const security = tls
    ? credentials.createSsl(tls.ca === undefined ? null : Buffer.from(tls.ca), null, null, {
        checkServerIdentity: (_, certificate) => checkServerIdentity(peer.host, certificate),
      })
    : credentials.createInsecure();
  const client = new Client(peer.address, security, {
    "grpc.enable_http_proxy": 0,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.max_receive_message_length": MAX_RESPONSE_BYTES,
    // grpc-js always sends a server name, and TLS allows no IP address there.
    ...(tls && { "grpc.ssl_target_name_override": isIP(peer.host) ? "davit" : peer.host }),
  });

  function call<Request, Response>(method: MethodDefinition<Request, Response>, request: Request) {
    return new Promise<Response>((resolve, reject) => {
      const metadata = new Metadata();
      metadata.set("authorization", `Bearer ${key()}`);
      client.makeUnaryRequest(
        method.path,
        method.requestSerialize,
        method.responseDeserialize,
        request,
        metadata,
        { deadline: Date.now() + CALL_TIMEOUT_MS },
        (error, response) => {
          if (response) resolve(response);
          else reject(new Error(`router ${peer.address}: ${error?.message}`, { cause: error }));
        },
      );
    });
  }

  return {
    async push({ id, namespace, podName }) {
      await call(controlPlaneService.PushRoute, { sandboxId: id, namespace, podName });
    },
    async evict(id) {
      await call(controlPlaneService.EvictRoute, { sandboxId: id });
    },
    async lastActive() {
      const { lastActive } = await call(controlPlaneService.GetLastActive, {});
      return new Map(Object.entries(lastActive).map(([id, text]) => [id, endOfSecond(text, peer)]));
    },
    waking: async () => (await call(controlPlaneService.GetWaking, {})).sandboxIds,
    close: () => client.close(),
  };
}

/** The wire has whole seconds. Rounding up means that a sandbox never looks idle too early. */
function endOfSecond(timestamp: string, peer: RouterAddress): number {
  const at = Date.parse(timestamp);
  if (Number.isNaN(at)) throw new Error(`router ${peer.address} sent a time that is not RFC 3339`);
  return Math.max(at, Math.min(at + 999, Date.now()));
}
