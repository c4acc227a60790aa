// Runs a command in a container, over the API server's WebSocket protocol.
import { Pods } from "./builtin.ts";
import type { KubeClient } from "./client.ts";
import { pathOf, type Ref } from "./resource.ts";
import { openWebSocket } from "./websocket.ts";

const CHANNEL = { stdin: 0, stdout: 1, stderr: 2, status: 3, resize: 4, close: 255 } as const;

export interface ExecOptions {
  readonly container?: string | undefined;
  readonly command: readonly string[];
  readonly stdin?: boolean;
  readonly tty?: boolean;
  onOutput(stream: "stdout" | "stderr", data: Uint8Array): void;
}

export interface ExecSession {
  /** The exit code. Rejects if the command could not start, or the connection ended first. */
  readonly exited: Promise<number>;
  /** Bytes of input that the API server has yet to take. */
  readonly unsent: number;
  write(data: Uint8Array): void;
  closeStdin(): void;
  resize(columns: number, rows: number): void;
  /** Stops reading output, so that a slow reader slows the command. */
  pause(): void;
  resume(): void;
  close(): void;
}

/** The container runtime's word on why, such as that there is no such program. */
export class CommandNotStarted extends Error {}

interface ExecStatus {
  status: string;
  message?: string;
  details?: { causes?: { reason?: string; message?: string }[] };
}

/** Resolves once connected. The session ends with the client's signal. */
export async function exec(kube: KubeClient, pod: Ref, options: ExecOptions): Promise<ExecSession> {
  const { container, command, stdin = false, tty = false } = options;
  const { signal, guard } = kube.scope;
  const query = { container, command, stdin, tty, stdout: true, stderr: !tty };
  const target = { path: pathOf(Pods, pod, "exec"), query, protocol: "v5.channel.k8s.io" };
  const socket = await openWebSocket(kube.transport, target, () => {
    signal?.throwIfAborted();
    guard?.();
  });

  const opened = Promise.withResolvers<void>();
  const exited = Promise.withResolvers<number>();
  // A caller that hangs up never asks for the exit code.
  exited.promise.catch(() => undefined);
  const close = (): void => socket.terminate();
  signal?.addEventListener("abort", close);
  socket.onopen = () => opened.resolve();
  socket.onclose = ({ reason }) => {
    signal?.removeEventListener("abort", close);
    opened.reject(new Error(`cannot exec in the Pod ${pod.name}: ${reason}`));
    exited.reject(new Error("the connection ended before the command did"));
  };
  socket.onmessage = ({ data }: MessageEvent<Buffer>) => {
    if (data.length < 2) return;
    const payload = data.subarray(1);
    if (data[0] !== CHANNEL.status) {
      return options.onOutput(data[0] === CHANNEL.stderr ? "stderr" : "stdout", payload);
    }
    exited.resolve(exitCodeOf(payload));
  };
  await opened.promise;

  const send = (channel: number, data: Uint8Array): void => {
    if (socket.readyState === WebSocket.OPEN)
      socket.send(Buffer.concat([Uint8Array.of(channel), data]));
  };
  return {
    exited: exited.promise,
    get unsent() {
      return socket.bufferedAmount;
    },
    write: (data) => send(CHANNEL.stdin, data),
    closeStdin: () => send(CHANNEL.close, Uint8Array.of(CHANNEL.stdin)),
    resize: (Width, Height) => send(CHANNEL.resize, Buffer.from(JSON.stringify({ Width, Height }))),
    pause: () => socket.pause(),
    resume: () => socket.resume(),
    close,
  };
}

async function exitCodeOf(payload: Buffer): Promise<number> {
  const { status, message, details } = JSON.parse(payload.toString()) as ExecStatus;
  if (status === "Success") return 0;
  const code = details?.causes?.find((cause) => cause.reason === "ExitCode")?.message;
  if (code === undefined) throw new CommandNotStarted(message);
  return Number(code);
}
