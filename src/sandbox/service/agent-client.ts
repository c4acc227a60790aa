// davit's own calls to a sandbox's agent, straight at its address.

import type { AgentMetrics, ControlPath, InitRequest } from "../../agent/contract.ts";
import {
  AGENT_PORT,
  CALLS_HEADER,
  FIRST_RELEASE_CALLS,
  PROOF_HEADER,
  proofText,
} from "../../agent/contract.ts";
import { formatAddress } from "../../lib/address.ts";
import type { Clock } from "../../lib/clock.ts";
import { readAtMost } from "../../lib/streams.ts";
import { startFailed } from "../model/errors.ts";
import type { PlacedSandbox, Placement } from "../model/sandbox.ts";
import type { SigningKeys } from "../store/signing-keys.ts";

const CALL_TIMEOUT_MS = 5000;
/** A container that has just started may not listen yet. */
const LISTEN_WAIT_MS = 15_000;
/** Whatever answers at that port is the sandbox user's to choose. */
const MAX_REPLY_BYTES = 16_384;

/** Pod IPs are reused, so no connection is kept. */
const session = new Bun.FetchSession({ keepAlive: false, proxy: false });

export class AgentClient {
  constructor(
    readonly signing: SigningKeys,
    readonly clock: Clock,
  ) {}

  /** Hands the agent its sandbox. The call may be repeated, and is until the agent answers. */
  async init(
    sandbox: PlacedSandbox,
    envVars: InitRequest["envVars"],
    signal: AbortSignal,
  ): Promise<void> {
    const giveUpAt = this.clock.monotonic() + LISTEN_WAIT_MS;
    for (let attempt = 1; ; attempt++) {
      const status = await this.#control(sandbox, "/init", { envVars }, signal).catch(
        (cause: unknown) => {
          signal.throwIfAborted();
          if (this.clock.monotonic() < giveUpAt) return undefined;
          throw startFailed("no agent answers; davit must be able to reach Pod IPs.", cause);
        },
      );
      if (status !== undefined && status < 300) return;
      if (status !== undefined)
        throw startFailed(`the agent refused its sandbox with status ${status}`);
      await this.clock.sleep(Math.min(5 * attempt, 100), signal);
    }
  }

  /** False if the agent cannot be made ready for another user. */
  async reset(sandbox: PlacedSandbox, signal: AbortSignal): Promise<boolean> {
    const calls = await this.calls(sandbox, signal);
    return calls.includes("/reset") && (await this.#control(sandbox, "/reset", {}, signal)) === 204;
  }

  /** Agents outlive upgrades, so ask before a call that not every agent has. */
  async calls({ placement }: PlacedSandbox, signal: AbortSignal): Promise<readonly string[]> {
    const reply = await call(placement, "/health", { signal });
    await reply.body?.cancel();
    return reply.headers.get(CALLS_HEADER)?.split(",") ?? FIRST_RELEASE_CALLS;
  }

  /** Undefined if the agent does not know this sandbox. Rejects if it does not answer. */
  async metrics(
    { placement, tokens }: PlacedSandbox,
    signal: AbortSignal,
  ): Promise<AgentMetrics | undefined> {
    const reply = await call(placement, "/metrics", {
      headers: { "x-access-token": tokens?.token ?? "" },
      signal,
    });
    const body = await readAtMost(reply.body, MAX_REPLY_BYTES);
    if (reply.status === 401) return undefined;
    if (!reply.ok || !body)
      throw new Error(`the agent's reply has status ${reply.status}, or is too long`);
    return JSON.parse(body.toString()) as AgentMetrics;
  }

  async #control(
    { placement, tokens }: PlacedSandbox,
    path: ControlPath,
    fields: object,
    signal: AbortSignal,
  ): Promise<number> {
    const body = JSON.stringify({ accessToken: tokens?.token, ...fields });
    const proof = this.signing
      .required()
      .prove(placement.agentKey ?? "", proofText(path, placement.uid, body));
    const headers = { "content-type": "application/json", [PROOF_HEADER]: proof };
    const reply = await call(placement, path, { method: "POST", headers, body, signal });
    await reply.body?.cancel();
    return reply.status;
  }
}

async function call(
  { address: host }: Placement,
  path: string,
  init: RequestInit & { signal: AbortSignal },
): Promise<Response> {
  if (!host) throw new Error("the Pod has no IP");
  return session.fetch(`http://${formatAddress({ host, port: AGENT_PORT })}${path}`, {
    ...init,
    signal: AbortSignal.any([init.signal, AbortSignal.timeout(CALL_TIMEOUT_MS)]),
    redirect: "manual",
    decompress: false,
  });
}
