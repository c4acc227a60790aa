// davit's own calls to the agent, straight at its Pod.

import {
  AGENT_PORT,
  type AgentMetrics,
  type ControlPath,
  type InitRequest,
  PROOF_HEADER,
  proofText,
} from "../agent/contract.ts";
import type { Pod } from "../kube/builtin.ts";
import { formatAddress } from "../lib/address.ts";
import { sleep } from "../lib/backoff.ts";
import type { Signer } from "./keys/signer.ts";
import { ANNOTATION } from "./marks.ts";

const CALL_TIMEOUT_MS = 5000;
/** A container that has just started may not listen yet. */
const LISTEN_WAIT_MS = 15_000;
/** Whatever answers at that port is the sandbox user's to choose. */
const MAX_REPLY_BYTES = 16_384;

/** Pod IPs are reused, so no connection is kept. */
const session = new Bun.FetchSession({ keepAlive: false, proxy: false });

export function hasAgent(pod: Pod): boolean {
  return pod.metadata.annotations?.[ANNOTATION.agentKey] !== undefined;
}

/** Hands the agent its sandbox. The call may be repeated, and is until the agent answers. */
export async function initAgent(
  pod: Pod,
  signer: Signer,
  request: InitRequest,
  signal: AbortSignal,
): Promise<void> {
  const giveUpAt = performance.now() + LISTEN_WAIT_MS;
  for (let attempt = 1; ; attempt++) {
    const status = await control(pod, signer, "/init", request, signal).catch((cause: unknown) => {
      signal.throwIfAborted();
      if (performance.now() < giveUpAt) return undefined;
      throw new Error(
        `no agent answers at ${addressOf(pod)}; davit must be able to reach Pod IPs`,
        { cause },
      );
    });
    if (status !== undefined && status < 300) return;
    if (status !== undefined)
      throw new Error(`the agent refused its sandbox with status ${status}`);
    await sleep(Math.min(5 * attempt, 100), signal);
  }
}

/** False if the agent cannot be made ready for another user. */
export async function resetAgent(
  pod: Pod,
  signer: Signer,
  accessToken: string,
  signal: AbortSignal,
): Promise<boolean> {
  return (await control(pod, signer, "/reset", { accessToken }, signal)) === 204;
}

/** Undefined if the agent does not know this token. Rejects if it does not answer. */
export async function agentMetrics(
  pod: Pod,
  token: string,
  signal: AbortSignal,
): Promise<AgentMetrics | undefined> {
  const reply = await call(pod, "/metrics", { headers: { "x-access-token": token }, signal });
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of reply.body ?? []) {
    size += chunk.length;
    if (size > MAX_REPLY_BYTES) throw new Error("the agent's reply is too long");
    chunks.push(chunk);
  }
  if (reply.status === 401) return undefined;
  if (!reply.ok) throw new Error(`the agent answered with status ${reply.status}`);
  return JSON.parse(Buffer.concat(chunks).toString()) as AgentMetrics;
}

async function control(
  pod: Pod,
  signer: Signer,
  path: ControlPath,
  request: object,
  signal: AbortSignal,
): Promise<number> {
  const body = JSON.stringify(request);
  const version = pod.metadata.annotations?.[ANNOTATION.agentKey] ?? "";
  const proof = signer.prove(version, proofText(path, pod.metadata.uid, body));
  const headers = { "content-type": "application/json", [PROOF_HEADER]: proof };
  const reply = await call(pod, path, { method: "POST", headers, body, signal });
  await reply.body?.cancel();
  return reply.status;
}

function call(
  pod: Pod,
  path: string,
  init: RequestInit & { signal: AbortSignal },
): Promise<Response> {
  const signal = AbortSignal.any([init.signal, AbortSignal.timeout(CALL_TIMEOUT_MS)]);
  return session.fetch(`http://${addressOf(pod)}${path}`, {
    ...init,
    signal,
    redirect: "manual",
    decompress: false,
  });
}

function addressOf({ status }: Pod): string {
  if (!status?.podIP) throw new Error("the Pod has no IP");
  return formatAddress({ host: status.podIP, port: AGENT_PORT });
}
