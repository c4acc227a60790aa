// Requests by listener and outcome, in memory that one router thread writes and the main one reads.
import type { RouterCounters } from "./protocol.ts";

const LISTENERS = ["extProc", "gateway"] as const;
export const EXT_PROC = 0;
export const GATEWAY = 1;

/** One slot for each HTTP status, and this one. */
export const ROUTED = 0;
const SLOTS = 600;

export function newRequestCounts(): Float64Array {
  const bytes = LISTENERS.length * SLOTS * Float64Array.BYTES_PER_ELEMENT;
  return new Float64Array(new SharedArrayBuffer(bytes));
}

export function countRequest(counts: Float64Array, listener: number, outcome: number): void {
  const slot = listener * SLOTS + outcome;
  counts[slot] = (counts[slot] ?? 0) + 1;
}

export function sumRequestCounts(threads: readonly Float64Array[]): RouterCounters["requests"] {
  return LISTENERS.flatMap((listener, index) =>
    Array.from({ length: SLOTS }, (_, slot) => ({
      listener,
      outcome: slot === ROUTED ? "routed" : String(slot),
      count: threads.reduce((sum, counts) => sum + (counts[index * SLOTS + slot] ?? 0), 0),
    })).filter(({ outcome, count }) => count > 0 || outcome === "routed"),
  );
}
