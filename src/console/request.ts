// What the console's routes read from a request.

import type { Context } from "hono";
import type { KubeClient } from "../kube/client.ts";
import { type KubeObject, keyOf, type Resource } from "../kube/resource.ts";
import { ApiError } from "../kube/transport.ts";

export interface TerminalRelay {
  open(): WebSocket;
  sandbox?: WebSocket;
  /** What was typed before the sandbox's socket was open. */
  readonly early: (string | Uint8Array<ArrayBuffer>)[];
}

export interface ConsoleEnv {
  Bindings: { readonly server: Bun.Server<TerminalRelay> };
}

/** Undefined for all. */
export function namespaceIn(c: Context): string | undefined {
  return c.req.query("namespace") || undefined;
}

/** The object that the path's `:namespace/:name` means. */
export async function objectIn<T extends KubeObject>(
  c: Context,
  kube: KubeClient,
  resource: Resource<T>,
): Promise<T> {
  const ref = { namespace: c.req.param("namespace"), name: c.req.param("name") ?? "" };
  const object = await kube.get(resource, ref);
  if (object) return object;
  throw new ApiError(404, "NotFound", `There is no ${resource.kind} ${keyOf(ref)}.`);
}
