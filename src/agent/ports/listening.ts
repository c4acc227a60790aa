// The TCP ports that something in this Pod listens on.

import { readOptional } from "../accounts.ts";

const LISTENING = /^ *\d+: [0-9A-F]+:([0-9A-F]{4}) [0-9A-F:]+ 0A /gm;
const RECHECK_MS = 5;

export function listeningPorts(): Set<number> {
  const tables = readOptional("/proc/net/tcp") + readOptional("/proc/net/tcp6");
  return new Set([...tables.matchAll(LISTENING)].map(([, port = ""]) => Number.parseInt(port, 16)));
}

/** Resolves once all of `ports` listen, or the time is up. */
export async function untilListening(ports: ReadonlySet<number>, withinMs: number): Promise<void> {
  const giveUpAt = performance.now() + withinMs;
  while (ports.size > 0 && !ports.isSubsetOf(listeningPorts()) && performance.now() < giveUpAt)
    await Bun.sleep(RECHECK_MS);
}
