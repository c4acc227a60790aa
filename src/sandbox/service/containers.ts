// Commands, shells and logs of a sandbox's container. They go through the API server and need no agent,
// but for `process`, which uses one where there is one.

import type { Caller, KeyStore } from "../../http/keys/key-store.ts";
import { Pods } from "../../kube/builtin.ts";
import type { ExecOptions, ExecSession } from "../../kube/exec.ts";
import { CommandNotStarted, exec } from "../../kube/exec.ts";
import { pathOf } from "../../kube/resource.ts";
import type { Query } from "../../kube/transport.ts";
import { LineSplitter } from "../../lib/streams.ts";
import { SandboxError, sandboxNotFound } from "../model/errors.ts";
import type { PlacedSandbox, Sandbox } from "../model/sandbox.ts";
import type { SandboxStore } from "../store/store.ts";
import { issueTerminalToken, redeemTerminalToken } from "../store/terminal-tokens.ts";
import type { LocalActivity } from "./activity.ts";
import type { AgentClient } from "./agent-client.ts";

const RECHECK_MS = 1000;
const MAX_OUTPUT_BYTES = 1024 * 1024;
const MAX_LOG_BYTES = 4 * 1024 * 1024;
const MAX_LINE_LENGTH = 256 * 1024;
const SHELL = [
  "/bin/sh",
  "-c",
  "export TERM=xterm-256color; command -v bash >/dev/null && exec bash; exec sh",
];

export interface LogEntry {
  readonly timestamp: string;
  readonly container: string;
  readonly log: string;
}

export interface LogRequest {
  readonly container?: string | undefined;
  readonly lines: number;
}

export interface CommandResult {
  readonly exitCode: number;
  readonly stdout: string;
  readonly stderr: string;
  readonly truncated: boolean;
}

export class Containers {
  constructor(
    readonly store: SandboxStore,
    readonly keys: KeyStore,
    readonly activity: LocalActivity,
    readonly agents: Pick<AgentClient, "exec">,
  ) {}

  /**
   * For a call that stays open. It keeps the sandbox busy, and aborts once the key is revoked or
   * the sandbox leaves its Pod, so that it never reaches the Pod's next user.
   */
  openSession(
    caller: Caller,
    { id, placement }: PlacedSandbox,
    outer: AbortSignal,
  ): AbortController {
    const { cache, clock } = this.store;
    const session = new AbortController();
    const { signal } = session;
    const check = (): void => {
      const now = cache.get(id);
      if (outer.aborted) session.abort(outer.reason);
      else if (!this.keys.callerOf(caller.hash))
        session.abort(new SandboxError("UNAUTHENTICATED", "The key was revoked."));
      else if (now?.state !== "running" || now.placement?.uid !== placement.uid)
        session.abort(sandboxNotFound(id, now?.ending));
    };
    this.activity.hold(id, signal);
    clock.every(RECHECK_MS, signal, check);
    outer.addEventListener("abort", check, { signal });
    cache.watch(id, check, signal);
    check();
    return session;
  }

  async run(
    session: AbortController,
    sandbox: PlacedSandbox,
    command: readonly string[],
    timeoutSeconds: number,
  ): Promise<CommandResult> {
    const late = `The command did not end within ${timeoutSeconds} s. It may still be running.`;
    const cancel = this.store.clock.after(timeoutSeconds * 1000, () =>
      session.abort(new SandboxError("TIMEOUT", late)),
    );
    const chunks = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
    const sizes = { stdout: 0, stderr: 0 };
    const onOutput: ExecOptions["onOutput"] = (stream, data) => {
      if (sizes[stream] < MAX_OUTPUT_BYTES)
        chunks[stream].push(data.subarray(0, MAX_OUTPUT_BYTES - sizes[stream]));
      sizes[stream] += data.length;
    };
    try {
      return {
        exitCode: await (await this.#exec(sandbox, session.signal, { command, onOutput })).exited,
        stdout: Buffer.concat(chunks.stdout).toString(),
        stderr: Buffer.concat(chunks.stderr).toString(),
        truncated: Math.max(sizes.stdout, sizes.stderr) > MAX_OUTPUT_BYTES,
      };
    } catch (error) {
      session.signal.throwIfAborted();
      if (error instanceof CommandNotStarted)
        throw new SandboxError("EXEC_FAILED", `The command could not be run: ${error.message}`);
      throw new SandboxError("EXEC_FAILED", "The command could not be run.", { cause: error });
    } finally {
      cancel();
      session.abort();
    }
  }

  shell(
    sandbox: PlacedSandbox,
    signal: AbortSignal,
    onOutput: ExecOptions["onOutput"],
  ): Promise<ExecSession> {
    return this.#exec(sandbox, signal, { command: SHELL, stdin: true, tty: true, onOutput });
  }

  /** As the SDK's commands run, if it has an agent. With no command, a shell on a terminal. */
  process(
    sandbox: PlacedSandbox,
    command: readonly string[] | undefined,
    signal: AbortSignal,
    onOutput: ExecOptions["onOutput"],
  ): Promise<ExecSession> {
    const options = { command: command ?? SHELL, stdin: true, tty: !command, onOutput };
    return sandbox.placement.agentKey
      ? this.agents.exec(sandbox, options, signal)
      : this.#exec(sandbox, signal, options);
  }

  issueTerminalToken(caller: Caller, sandbox: Sandbox): Promise<string> {
    return issueTerminalToken(this.store, sandbox, caller.role === "admin" ? "admin" : caller.id);
  }

  async callerOfTerminalToken(id: string, token: string): Promise<Caller> {
    const caller = this.keys.callerNamed((await redeemTerminalToken(this.store, id, token)) ?? "");
    if (!caller) throw new SandboxError("UNAUTHENTICATED", "The token is wrong, used or expired.");
    return caller;
  }

  async readLog(sandbox: PlacedSandbox, request: LogRequest, outer: AbortSignal) {
    const signal = AbortSignal.any([outer, AbortSignal.timeout(30_000)]);
    const batches = await this.#log(sandbox, request, { limitBytes: MAX_LOG_BYTES }, signal);
    const entries = (await Array.fromAsync(batches)).flat();
    const size = entries.reduce(
      (sum, it) => sum + it.timestamp.length + Buffer.byteLength(it.log) + 2,
      0,
    );
    return { entries, truncated: entries.length >= request.lines || size >= MAX_LOG_BYTES };
  }

  followLog(
    sandbox: PlacedSandbox,
    request: LogRequest,
    signal: AbortSignal,
  ): Promise<AsyncIterable<LogEntry[]>> {
    return this.#log(sandbox, request, { follow: true }, signal);
  }

  async #log(
    { namespace, placement }: PlacedSandbox,
    request: LogRequest,
    options: Query,
    signal: AbortSignal,
  ) {
    const { container = placement.container, lines: tailLines } = request;
    if (!Object.hasOwn(placement.images, container))
      throw new SandboxError("INVALID_REQUEST", `The sandbox has no container "${container}".`);
    const response = await this.store.kube.send({
      path: pathOf(Pods, { namespace, name: placement.name }, "log"),
      query: { container, timestamps: true, tailLines, ...options },
      accept: "*/*",
      timeoutMs: false,
      signal,
    });
    const entriesOf = (lines: string[]): LogEntry[] =>
      lines
        .map((line) => ({
          timestamp: line.slice(0, line.indexOf(" ")),
          container,
          log: line.slice(line.indexOf(" ") + 1),
        }))
        .filter(({ timestamp }) => Date.parse(timestamp) >= placement.logsFrom);
    return (async function* () {
      const splitter = new LineSplitter(MAX_LINE_LENGTH);
      for await (const chunk of response.body ?? []) yield entriesOf(splitter.push(chunk));
      yield entriesOf(splitter.push(Uint8Array.of(0x0a)));
    })();
  }

  #exec(
    { namespace, placement: { name, container } }: PlacedSandbox,
    signal: AbortSignal,
    options: ExecOptions,
  ): Promise<ExecSession> {
    return exec(this.store.kube.within({ signal }), { namespace, name }, { ...options, container });
  }
}
