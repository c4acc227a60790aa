// The calls that only davit may make, each with its proof.

import { checkProof, type Identity } from "./access.ts";
import { type ControlPath, PROOF_HEADER, RESTORE_HEADER } from "./contract.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { LIMITS } from "./limits.ts";
import { readBody } from "./protocol/message.ts";

type Handler = (lifecycle: Lifecycle, json: string, request: Request) => Promise<unknown>;

const HANDLERS: Record<ControlPath, Handler> = {
  async "/init"(lifecycle, json) {
    await lifecycle.init(json);
    return new Response(null, { status: lifecycle.session?.starting ? 202 : 204 });
  },
  "/warm": (lifecycle) => lifecycle.warm(),
  "/ready": async (lifecycle, json) => lifecycle.sessionOf(json).starting,
  "/build-step": step,
  "/build-copy": step,
  "/reset": (lifecycle, json) => lifecycle.reset(json),
  "/freeze": (lifecycle, json) => lifecycle.setPaused(true, json),
  "/thaw": (lifecycle, json) => lifecycle.setPaused(false, json),
  async "/snapshot"(lifecycle, json, { signal }) {
    const { bytes, cancel } = await lifecycle.save(json);
    if (signal.aborted) cancel();
    signal.addEventListener("abort", cancel);
    return new Response(bytes);
  },
  "/snapshot-result": async (lifecycle, json) => Response.json(await lifecycle.saveResult(json)),
  "/restore": (lifecycle, json, { body }) => lifecycle.restore(json, body ?? new Blob([]).stream()),
};

async function step(lifecycle: Lifecycle, json: string, request: Request): Promise<Response> {
  const { buildStep } = await import("./template/steps.ts");
  return buildStep(JSON.parse(json), request, lifecycle.sessionOf(json));
}

export function isControlPath(path: string): path is ControlPath {
  return Object.hasOwn(HANDLERS, path);
}

export async function control(
  path: ControlPath,
  request: Request,
  lifecycle: Lifecycle,
  identity: Identity,
): Promise<Response> {
  const json =
    path === "/restore" || path === "/build-copy"
      ? decodeURIComponent(request.headers.get(RESTORE_HEADER) ?? "")
      : (await readBody(request, LIMITS.controlBodyBytes)).toString();
  await checkProof(identity, path, json, request.headers.get(PROOF_HEADER) ?? "");
  const reply = await HANDLERS[path](lifecycle, json, request);
  return reply instanceof Response ? reply : new Response(null, { status: 204 });
}
