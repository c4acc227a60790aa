// Calls to the console's server, and the hook that repeats one while its view is shown.

import { useEffect, useState } from "preact/hooks";

const POLL_MS = 1500;
/** A slow answer is asked for less often, so that the console stays a small part of the load. */
const REST_FACTOR = 5;
const LONGEST_REST_MS = 30_000;

/** The link's token leaves the address bar at once. */
const given = /^#token=([0-9a-f]+)$/.exec(location.hash)?.[1];
if (given) {
  localStorage.setItem("token", given);
  history.replaceState(null, "", "/#/");
}
export const token = localStorage.getItem("token") ?? "";

export class Refusal extends Error {
  /** 0 if the console's own server does not answer. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export async function send(path: string, method = "GET"): Promise<Response> {
  const reply = await fetch(`/api${path}`, { method, headers: { "x-console-token": token } }).catch(
    () => Promise.reject(new Refusal(0, "davit console is no longer running. Start it again.")),
  );
  if (reply.ok) return reply;
  const { error = reply.statusText } = await reply.json().catch(() => ({}));
  throw new Refusal(reply.status, error);
}

export async function call<T>(path: string, method = "GET"): Promise<T> {
  return (await send(path, method)).json();
}

export interface Live<T> {
  /** The last answer. It stays while the server is away. */
  readonly data?: T | undefined;
  readonly error?: Refusal | undefined;
}

export function useLive<T>(path: string | undefined, everyMs = POLL_MS): Live<T> {
  const [state, setState] = useState<Live<T> & { path?: string }>({});
  useEffect(() => {
    if (path === undefined) return;
    const over = new AbortController();
    void poll<T>(path, everyMs, over.signal, (live) => setState({ ...live, path }));
    return () => over.abort();
  }, [path, everyMs]);
  return state.path === path ? state : {};
}

/** An answer that has not changed is not shown again. */
async function poll<T>(
  path: string,
  everyMs: number,
  signal: AbortSignal,
  show: (live: Live<T>) => void,
): Promise<void> {
  let text = "";
  let data: T | undefined;
  while (!signal.aborted) {
    const startedAt = performance.now();
    const next = document.hidden && text ? text : await textOrRefusal(path);
    if (signal.aborted) return;
    if (next instanceof Refusal) {
      const isPassing = next.status === 0 || next.status >= 500;
      show({ data: isPassing ? data : undefined, error: next });
      text = "";
    } else if (next !== text) {
      [text, data] = [next, JSON.parse(next)];
      show({ data });
    }
    const restMs = Math.max(everyMs, REST_FACTOR * (performance.now() - startedAt));
    await new Promise((rested) => setTimeout(rested, Math.min(restMs, LONGEST_REST_MS)));
  }
}

function textOrRefusal(path: string): Promise<string | Refusal> {
  return send(path)
    .then((reply) => reply.text())
    .catch((cause: unknown) => (cause instanceof Refusal ? cause : new Refusal(0, String(cause))));
}
