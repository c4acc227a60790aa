// davit's own calls to a sandbox's agent, straight at its address.

import type {
  AgentHistory,
  AgentMetrics,
  BuildStep,
  ControlPath,
  InitRequest,
  SaveRequest,
  SaveResult,
  StepEvent,
  TurnRequest,
} from "../../agent/contract.ts";
import {
  AGENT_PORT,
  CALLS_HEADER,
  FIRST_RELEASE_CALLS,
  PROOF_HEADER,
  proofText,
  RESTORE_HEADER,
} from "../../agent/contract.ts";
import type { ExecOptions, ExecSession } from "../../kube/exec.ts";
import { formatAddress } from "../../lib/address.ts";
import type { Clock } from "../../lib/clock.ts";
import { randomHex } from "../../lib/digest.ts";
import { readAtMost } from "../../lib/streams.ts";
import { escapeControls } from "../../lib/text.ts";
import { SandboxError, startFailed } from "../model/errors.ts";
import type { PlacedSandbox, Placement, Usage } from "../model/sandbox.ts";
import { claimOf, usageRecord } from "../store/record.ts";
import type { SigningKeys } from "../store/signing-keys.ts";
import { type ProcessCall, startProcess } from "./agent-process.ts";

const CALL_TIMEOUT_MS = 5000;
const USAGE_TIMEOUT_MS = 1000;
/** Freezing may have to wait for processes that are in the kernel. */
const TURN_TIMEOUT_MS = 30_000;
/** A container that has just started may not listen yet. */
const LISTEN_WAIT_MS = 15_000;
/** Whatever answers at that port is the sandbox user's to choose. */
const MAX_REPLY_BYTES = 16_384;
const MAX_HISTORY_BYTES = 512 * 1024;
const MAX_EVENT_LENGTH = 1_000_000;

/** Pod IPs are reused, so no connection is kept. */
const session = new Bun.FetchSession({ keepAlive: false, proxy: false });

/** What the agent says went wrong. It is about the sandbox's own files, so its user may see it. */
export class AgentRefusal extends Error {}

/** A sandbox, or an idle Pod. */
export type Placed = Pick<PlacedSandbox, "namespace" | "placement" | "tokens">;

export class AgentClient {
  constructor(
    readonly signing: SigningKeys,
    readonly clock: Clock,
  ) {}

  /**
   * Hands the agent its sandbox. The call may be repeated, and is until the agent answers.
   * True if a template's server is still starting.
   */
  async init(
    sandbox: PlacedSandbox,
    { envVars, privateLoopback, building, restored, logCommands }: Omit<InitRequest, "accessToken">,
    signal: AbortSignal,
  ): Promise<boolean> {
    const volumes = sandbox.options.volumes?.map(({ path }) => path);
    const fields = { envVars, privateLoopback, building, restored, logCommands, volumes };
    const status = await this.#untilListening(
      () => this.#status(sandbox, "/init", fields, signal),
      signal,
      (cause) => startFailed("no agent answers; davit must be able to reach Pod IPs.", cause),
    );
    if (status >= 300) throw startFailed(`the agent refused its sandbox with status ${status}`);
    return status === 202;
  }

  /** Resolves once its template's ready command has passed. */
  async ready(sandbox: PlacedSandbox, signal: AbortSignal): Promise<void> {
    await outcomeOf(await this.#control(sandbox, "/ready", {}, signal));
  }

  /** Starts a restored template's server in an idle Pod, and resolves once that is ready. */
  async warm(pod: Placed, signal: AbortSignal): Promise<void> {
    await outcomeOf(await this.#control(pod, "/warm", {}, signal));
  }

  /** Gives the step's output as it comes, and throws an `AgentRefusal` if the step fails. */
  async *build(
    sandbox: PlacedSandbox,
    step: BuildStep,
    archive: AsyncIterable<Uint8Array> | undefined,
    signal: AbortSignal,
  ): AsyncGenerator<string> {
    const fields = { accessToken: sandbox.tokens?.token, ...step };
    const reply = await (archive
      ? this.#send(sandbox, "/build-copy", fields, archive, signal)
      : this.#control(sandbox, "/build-step", step, signal));
    if (!reply.ok) await outcomeOf(reply);
    let pending = "";
    for await (const text of reply.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      const lines = (pending + text).split("\n");
      pending = lines.pop() ?? "";
      if (pending.length > MAX_EVENT_LENGTH) break;
      for (const event of lines.map((line): StepEvent => JSON.parse(line))) {
        if ("done" in event) return;
        if ("error" in event) throw new AgentRefusal(String(event.error).slice(0, 1000));
        yield String(event.output);
      }
    }
    throw new AgentRefusal("the sandbox stopped before the step was over");
  }

  /** False if the agent cannot be made ready for another user. */
  async reset(sandbox: PlacedSandbox, signal: AbortSignal): Promise<boolean> {
    const calls = await this.calls(sandbox, signal);
    return calls.includes("/reset") && (await this.#status(sandbox, "/reset", {}, signal)) === 204;
  }

  /** Agents outlive upgrades, so ask before a call that not every agent has. */
  async calls({ placement }: Placed, signal: AbortSignal): Promise<readonly string[]> {
    const reply = await call(placement, "/health", { signal: briefly(signal) });
    await reply.body?.cancel();
    return reply.headers.get(CALLS_HEADER)?.split(",") ?? FIRST_RELEASE_CALLS;
  }

  /** Waits until the agent listens, and throws unless it has this call. */
  async require(sandbox: Placed, path: ControlPath, signal: AbortSignal): Promise<void> {
    if (!sandbox.placement.agentKey)
      throw new SandboxError(
        "NO_AGENT",
        "Pausing and snapshots need the agent, and this sandbox has none.",
      );
    const calls = await this.#untilListening(
      () => this.calls(sandbox, signal),
      signal,
      (cause) => new SandboxError("UNAVAILABLE", "The sandbox's agent does not answer.", { cause }),
    );
    if (calls.includes(path)) return;
    throw new SandboxError(
      "OLD_AGENT",
      "This sandbox's agent is from davit's first release, or is not davit's, and can neither pause nor take snapshots. Sandboxes in Pods made since the upgrade can.",
    );
  }

  /** Freezes or thaws it, as its record says. The call may be repeated, and may come late. */
  async align(sandbox: PlacedSandbox, signal: AbortSignal): Promise<void> {
    const request: TurnRequest = { turn: sandbox.turn, fresh: !!claimOf(sandbox).record.isFresh };
    const limited = AbortSignal.any([signal, AbortSignal.timeout(TURN_TIMEOUT_MS)]);
    await outcomeOf(
      await this.#control(sandbox, sandbox.pause ? "/freeze" : "/thaw", request, limited),
    );
  }

  /** Its changed files. The stream throws at its end, with the agent's reason, unless it is whole. */
  async *save(
    sandbox: PlacedSandbox,
    options: Pick<SaveRequest, "maxEntries" | "turn">,
    signal: AbortSignal,
  ): AsyncGenerator<Uint8Array> {
    const transfer = randomHex(8);
    const request: SaveRequest = { ...options, transfer, scratch: sandbox.placement.scratch };
    const reply = await this.#control(sandbox, "/snapshot", request, signal);
    if (!reply.ok) await outcomeOf(reply);
    let checksum = 0;
    for await (const chunk of reply.body ?? []) {
      checksum = Bun.hash.crc32(chunk, checksum);
      yield chunk;
    }
    const result = await outcomeOf<SaveResult>(
      await this.#control(sandbox, "/snapshot-result", { transfer }, signal),
    );
    if (result?.crc32 !== checksum)
      throw new AgentRefusal("its bytes were damaged on their way from the sandbox");
  }

  async restore(
    sandbox: Placed,
    bytes: AsyncIterable<Uint8Array>,
    signal: AbortSignal,
  ): Promise<void> {
    const { scratch } = sandbox.placement;
    await outcomeOf(await this.#send(sandbox, "/restore", { scratch }, bytes, signal));
  }

  /** Undefined if the agent does not know this sandbox. Rejects if it does not answer. */
  metrics(sandbox: PlacedSandbox, signal: AbortSignal): Promise<AgentMetrics | undefined> {
    return read(sandbox, "/metrics", MAX_REPLY_BYTES, signal);
  }

  /** Empty if the agent is too old to keep one. */
  async history(sandbox: PlacedSandbox, signal: AbortSignal): Promise<AgentHistory> {
    const history = await read<AgentHistory>(sandbox, "/history", MAX_HISTORY_BYTES, signal);
    return history ?? { events: [], samples: [] };
  }

  /** Undefined if the agent cannot tell, or not soon. */
  async usage(sandbox: PlacedSandbox, signal: AbortSignal): Promise<Usage | undefined> {
    if (!sandbox.placement.agentKey) return undefined;
    const soon = AbortSignal.any([signal, AbortSignal.timeout(USAGE_TIMEOUT_MS)]);
    const reply = await read(sandbox, "/usage", MAX_REPLY_BYTES, soon).catch(() => undefined);
    return usageRecord.safeParse(reply).data;
  }

  /** Passes a request's method and body on, with the sandbox's token. */
  relay(
    { placement, tokens }: PlacedSandbox,
    path: string,
    request: Request,
    signal: AbortSignal,
  ): Promise<Response> {
    const { method, body } = request;
    const type = request.headers.get("content-type") ?? "application/octet-stream";
    const headers = { "x-access-token": tokens?.token ?? "", "content-type": type };
    return call(placement, path, { method, headers, body, signal });
  }

  exec(
    { placement, tokens }: PlacedSandbox,
    options: ExecOptions,
    signal: AbortSignal,
  ): Promise<ExecSession> {
    const post: ProcessCall = (method, type, body, until) => {
      const headers = { "content-type": type, "x-access-token": tokens?.token ?? "" };
      return call(placement, `/process.Process/${method}`, {
        method: "POST",
        headers,
        body,
        signal: until,
      });
    };
    return startProcess(post, options, signal);
  }

  async #untilListening<T>(
    ask: () => Promise<T>,
    signal: AbortSignal,
    failure: (cause: unknown) => Error,
  ): Promise<T> {
    const giveUpAt = this.clock.monotonic() + LISTEN_WAIT_MS;
    for (let attempt = 1; ; attempt++) {
      try {
        return await ask();
      } catch (cause) {
        signal.throwIfAborted();
        if (this.clock.monotonic() >= giveUpAt) throw failure(cause);
      }
      await this.clock.sleep(Math.min(5 * attempt, 100), signal);
    }
  }

  async #status(
    sandbox: PlacedSandbox,
    path: ControlPath,
    fields: object,
    signal: AbortSignal,
  ): Promise<number> {
    const reply = await this.#control(sandbox, path, fields, briefly(signal));
    await reply.body?.cancel();
    return reply.status;
  }

  #control(
    sandbox: Placed,
    path: ControlPath,
    fields: object,
    signal: AbortSignal,
  ): Promise<Response> {
    const body = JSON.stringify({ accessToken: sandbox.tokens?.token, ...fields });
    const headers = {
      "content-type": "application/json",
      [PROOF_HEADER]: this.#prove(sandbox, path, body),
    };
    return call(sandbox.placement, path, { method: "POST", headers, body, signal });
  }

  /** A call whose body is bytes. */
  #send(
    sandbox: Placed,
    path: ControlPath,
    fields: object,
    body: AsyncIterable<Uint8Array>,
    signal: AbortSignal,
  ): Promise<Response> {
    const json = JSON.stringify(fields);
    const headers = {
      [RESTORE_HEADER]: encodeURIComponent(json),
      [PROOF_HEADER]: this.#prove(sandbox, path, json),
    };
    return call(sandbox.placement, path, { method: "POST", headers, body, signal });
  }

  #prove({ placement }: Placed, path: ControlPath, json: string): string {
    return this.signing
      .required()
      .prove(placement.agentKey ?? "", proofText(path, placement.uid, json));
  }
}

async function read<T>(
  { placement, tokens }: PlacedSandbox,
  path: string,
  maxBytes: number,
  signal: AbortSignal,
): Promise<T | undefined> {
  const headers = { "x-access-token": tokens?.token ?? "" };
  const reply = await call(placement, path, { headers, signal: briefly(signal) });
  const body = await readAtMost(reply.body, maxBytes);
  if (reply.status === 401 || reply.status === 404) return undefined;
  if (!reply.ok || !body)
    throw new Error(`the agent's reply has status ${reply.status}, or is too long`);
  return JSON.parse(body.toString());
}

function briefly(signal: AbortSignal): AbortSignal {
  return AbortSignal.any([signal, AbortSignal.timeout(CALL_TIMEOUT_MS)]);
}

async function outcomeOf<T>(reply: Response): Promise<T | undefined> {
  const json = JSON.parse((await readAtMost(reply.body, MAX_REPLY_BYTES))?.toString() || "null");
  if (reply.ok) return json ?? undefined;
  throw new AgentRefusal(
    escapeControls(String(json?.message ?? `status ${reply.status}`)).slice(0, 1000),
  );
}

async function call(
  { address: host }: Placement,
  path: string,
  init: BunFetchRequestInit & { signal: AbortSignal },
): Promise<Response> {
  if (!host) throw new Error("the Pod has no IP");
  return session.fetch(`http://${formatAddress({ host, port: AGENT_PORT })}${path}`, {
    ...init,
    timeout: false,
    redirect: "manual",
    decompress: false,
  });
}
