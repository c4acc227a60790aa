// The routers of other processes, over gRPC.

import { lookup } from "node:dns/promises";
import { formatAddress, isAddress, parseAddress } from "../../lib/address.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Routers } from "../protocol.ts";
import { mergeActivity } from "../threads/activity.ts";
import type { RouterAddress } from "./client.ts";

/** Spares a burst of claims a look-up each. */
const RESOLVED_FOR_MS = 1000;

export interface RemoteOptions {
  /** `host:port`, where a name stands for all its addresses. */
  readonly addresses: readonly string[];
  readonly key: () => string;
  /** `ca` is PEM text. Without it, the system's authorities are trusted. */
  readonly tls?: { readonly ca?: string };
}

type Closable = Routers & { close(): void };

export interface RemoteRouters extends Closable {
  /** Whether one answers that it cannot hold requests for paused sandboxes. */
  includeFirstRelease(): Promise<boolean>;
}

const GRPC_UNIMPLEMENTED = 12;

export function remoteRouters({ addresses, key, tls }: RemoteOptions): RemoteRouters {
  const clients = new Map<string, Closable>();
  let resolved: { at: number; result: ReturnType<typeof resolveAll> } | undefined;
  let isClosed = false;

  async function resolveAll() {
    const { connectRouter } = await import("./client.ts");
    const results = await Promise.allSettled(addresses.map(resolve));
    if (isClosed) throw new Error("the connections to the routers are closed");
    const peers = results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
    for (const [address, client] of clients) {
      if (peers.some((peer) => peer.address === address)) continue;
      client.close();
      clients.delete(address);
    }
    for (const peer of peers) {
      if (!clients.has(peer.address)) clients.set(peer.address, connectRouter(peer, key, tls));
    }
    return results.filter((result) => result.status === "rejected");
  }

  /** One router's failure fails the call, but keeps it from none of the others. */
  async function onAll<Answer>(call: (router: Routers) => Promise<Answer>): Promise<Answer[]> {
    if (addresses.length === 0) return [];
    if (!resolved || Date.now() - resolved.at > RESOLVED_FOR_MS) {
      resolved = { at: Date.now(), result: resolveAll() };
    }
    const unresolved = await resolved.result;
    if (isClosed) throw new Error("the connections to the routers are closed");
    const results = await Promise.allSettled([...clients.values()].map(call));
    return [...unresolved, ...results].map((result) => {
      if (result.status === "rejected") throw result.reason;
      return result.value;
    });
  }

  /** Like `onAll`, for what is of use even if some routers are silent. */
  async function onEach(call: (router: Routers) => Promise<unknown>): Promise<void> {
    await onAll(call).catch(() => undefined);
  }

  return {
    async waking() {
      const ids: string[] = [];
      await onEach(async (router) => ids.push(...(await router.waking())));
      return ids;
    },
    async includeFirstRelease() {
      const codes: unknown[] = [];
      await onEach((router) => router.waking().catch((error) => codes.push(error.cause?.code)));
      return codes.includes(GRPC_UNIMPLEMENTED);
    },
    async push(route) {
      await onAll((router) => router.push(route));
    },
    async evict(id) {
      await onAll((router) => router.evict(id));
    },
    lastActive: async () => mergeActivity(await onAll((router) => router.lastActive())),
    close() {
      isClosed = true;
      for (const client of clients.values()) client.close();
      clients.clear();
    },
  };
}

async function resolve(name: string): Promise<RouterAddress[]> {
  if (!isAddress(name)) throw new Error(`router ${name}: the address must be host:port`);
  const { host, port } = parseAddress(name);
  try {
    const found = await lookup(host, { all: true });
    // A dual-stack name lists each router twice, and `localhost` often has only IPv4 behind it.
    const v4 = found.filter(({ family }) => family === 4);
    return (v4.length > 0 ? v4 : found).map(({ address }) => ({
      host,
      address: formatAddress({ host: address, port }),
    }));
  } catch (cause) {
    throw new Error(`router ${name}: ${messageOf(cause)}`, { cause });
  }
}
