// Kubernetes Events. They are best effort: none is waited for, and none fails a pass.

import type { LRUCache } from "lru-cache";
import { Events } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { KubeObject } from "../../kube/resource.ts";
import { lruMap } from "../../lib/lru.ts";
import type { Logger } from "../log.ts";
import { timestamp } from "./conditions.ts";

const REPEAT_AFTER_MS = 30 * 60_000;
const BURST = 25;
const REFILL_MS = 10_000;
const MAX_OBJECTS = 4096;
const MAX_IN_FLIGHT = 64;

interface History {
  /** When each recent reason and message was sent. */
  readonly said: LRUCache<string, number>;
  tokens: number;
  refilledAt: number;
}

export class EventRecorder {
  readonly #kube: KubeClient;
  readonly #log: Logger;
  readonly #histories = lruMap<History>(MAX_OBJECTS);
  #inFlight = 0;

  constructor(kube: KubeClient, log: Logger) {
    this.#kube = kube;
    this.#log = log;
  }

  normal(object: KubeObject, reason: string, message: string): void {
    this.#record(object, "Normal", reason, message);
  }

  warning(object: KubeObject, reason: string, message: string): void {
    this.#record(object, "Warning", reason, message);
  }

  #record(
    { apiVersion, kind, metadata }: KubeObject,
    type: string,
    reason: string,
    text: string,
  ): void {
    const { name, namespace, uid } = metadata;
    const message = text.slice(0, 1000).toWellFormed();
    if (this.#inFlight >= MAX_IN_FLIGHT || !this.#admit(uid, `${reason} ${message}`)) return;
    const now = timestamp(this.#kube.transport.clock.now());
    this.#inFlight++;
    this.#kube
      .create(Events, {
        metadata: { name: `davit.${crypto.randomUUID()}`, namespace: namespace ?? "default" },
        involvedObject: { apiVersion, kind, name, namespace, uid },
        source: { component: "davit" },
        type,
        reason,
        message,
        count: 1,
        firstTimestamp: now,
        lastTimestamp: now,
      })
      .catch((err: unknown) => this.#log.debug({ err, reason }, "An Event was not recorded"))
      .finally(() => this.#inFlight--);
  }

  /** Drops repeats, and all beyond a burst for one object. */
  #admit(uid: string, text: string): boolean {
    const now = this.#kube.transport.clock.monotonic();
    const history = this.#histories.get(uid) ?? {
      said: lruMap<number>(BURST),
      tokens: BURST,
      refilledAt: now,
    };
    this.#histories.set(uid, history);
    history.tokens = Math.min(BURST, history.tokens + (now - history.refilledAt) / REFILL_MS);
    history.refilledAt = now;
    const saidAt = history.said.get(text) ?? Number.NEGATIVE_INFINITY;
    if (history.tokens < 1 || now - saidAt < REPEAT_AFTER_MS) return false;
    history.tokens--;
    history.said.set(text, now);
    return true;
  }
}
