// The gateway's connections, by Pod UID. An IP would not do: the next Pod may get the same one.

import { markActive } from "../router.ts";
import type { Destination } from "./dispatcher.ts";
import { Upstream } from "./upstream.ts";

export const CONNECT_TIMEOUT_MS = 5000;
/** With the sweep's own second, under the 5 s after which many servers close a connection. */
const IDLE_TIMEOUT_MS = 3000;
/** How long a sandbox has to take what a tunnel's client sent before it went. */
export const LAST_BYTES_TIMEOUT_MS = 60_000;

interface PodConnections {
  readonly all: Set<Upstream>;
  readonly idleByPort: Map<number, Upstream[]>;
}

export class Pool {
  readonly #pods = new Map<string, PodConnections>();

  take(to: Destination): Upstream {
    return this.#pods.get(to.sandbox.uid)?.idleByPort.get(to.target.port)?.pop() ?? this.open(to);
  }

  open({ sandbox, target, tls = false }: Destination): Upstream {
    const pod = this.#pods.get(sandbox.uid) ?? { all: new Set(), idleByPort: new Map() };
    const upstream = new Upstream(sandbox, target.port, tls, this.#forget);
    pod.all.add(upstream);
    this.#pods.set(sandbox.uid, pod);
    return upstream;
  }

  giveBack(upstream: Upstream, now: number): void {
    upstream.user = undefined;
    upstream.since = now;
    upstream.isReused = true;
    upstream.reader.holdBack(false);
    const pod = this.#pods.get(upstream.sandbox.uid);
    if (!pod?.all.has(upstream)) return;
    const idle = pod.idleByPort.get(upstream.port);
    if (idle) idle.push(upstream);
    else pod.idleByPort.set(upstream.port, [upstream]);
  }

  closePod(uid: string): void {
    for (const upstream of [...(this.#pods.get(uid)?.all ?? [])]) upstream.destroy("stopped");
  }

  markOpenStreams(now: number): void {
    for (const upstream of this.#all()) if (upstream.user) markActive(upstream.sandbox, now);
  }

  sweep(now: number): void {
    for (const upstream of this.#all()) {
      const age = now - upstream.since;
      const unusedMs = upstream.isClosing ? LAST_BYTES_TIMEOUT_MS : IDLE_TIMEOUT_MS;
      if (!upstream.isOpen && age > CONNECT_TIMEOUT_MS) upstream.destroy("refused");
      else if (!upstream.user && age > unusedMs) upstream.destroy("closed");
    }
  }

  *#all(): Generator<Upstream> {
    for (const pod of this.#pods.values()) yield* pod.all;
  }

  readonly #forget = (upstream: Upstream) => {
    const pod = this.#pods.get(upstream.sandbox.uid);
    if (!pod?.all.delete(upstream)) return;
    if (pod.all.size === 0) this.#pods.delete(upstream.sandbox.uid);
    const idle = pod.idleByPort.get(upstream.port) ?? [];
    if (idle.includes(upstream)) idle.splice(idle.indexOf(upstream), 1);
    if (idle.length === 0) pod.idleByPort.delete(upstream.port);
  };
}
