// This thread's splicers: the add-on's threads that move bytes between sockets. Each is made when
// first needed, and kept.

import { native, type Splicer } from "../../lib/native.ts";

export const MAX_SPLICERS = 32;

const idle: Splicer[] = [];
const busy = new Map<Splicer, (moved: number) => void>();

function open(): Splicer | undefined {
  const splicer: Splicer | undefined = native.openSplicer((moved) => {
    const onStop = busy.get(splicer as Splicer);
    busy.delete(splicer as Splicer);
    idle.push(splicer as Splicer);
    onStop?.(moved);
  });
  return splicer;
}

/** Returns the function that cancels it until `onStop` is called, or undefined if it cannot start. */
export function splice(
  from: number,
  to: number,
  limit: number,
  onStop: (moved: number) => void,
): (() => void) | undefined {
  const splicer = idle.pop() ?? (busy.size < MAX_SPLICERS ? open() : undefined);
  if (!splicer) return undefined;
  if (!splicer.start(from, to, limit)) {
    idle.push(splicer);
    return undefined;
  }
  busy.set(splicer, onStop);
  return splicer.cancel;
}
