// One router thread's state, and the effects around `decide`: waiting, activity and counting.
import { type Decision, decide, type View } from "./decision/decide.ts";
import { Keyring, NO_KEYS } from "./decision/keyring.ts";
import type { RequestHead } from "./decision/request-head.ts";
import { bareDomain } from "./decision/target.ts";
import type { RouterSettings } from "./protocol.ts";
import { countRequest, ROUTED } from "./request-counts.ts";
import { type RouteEntry, RouteTable } from "./table/route-table.ts";
import type { Activity, RouterUpdate } from "./threads/messages.ts";

export const MAX_WAIT_MS = 2000;
export const MAX_WAITERS = 1024;

interface Waiter {
  readonly head: RequestHead;
  readonly listener: number;
  readonly answer: (verdict: Decision) => void;
  readonly timer: Timer;
}

export class Router implements View {
  readonly table = new RouteTable((sandbox) => this.onUnroutable(sandbox));
  keys = new Keyring(NO_KEYS);
  freshUntil = 0;
  readonly domain: string;
  onUnroutable: (sandbox: RouteEntry) => void = () => {};
  readonly #maxStalenessMs: number;
  readonly #counts: Float64Array;
  readonly #waiters = new Set<Waiter>();

  constructor(settings: Pick<RouterSettings, "domain" | "maxStalenessMs">, counts: Float64Array) {
    this.domain = bareDomain(settings.domain);
    this.#maxStalenessMs = settings.maxStalenessMs;
    this.#counts = counts;
  }

  apply(changes: readonly RouterUpdate[]): void {
    const now = Date.now();
    for (const change of changes) {
      if (change.kind === "keys") this.keys = new Keyring(change.keys);
      else if (change.kind === "confirm") this.freshUntil = change.at + this.#maxStalenessMs;
      else this.table.apply(change, now);
    }
    for (const waiter of this.#waiters) this.#retry(waiter, false);
  }

  /** Undefined means that the request should `wait`. */
  route(head: RequestHead, listener: number, now: number): Decision | undefined {
    const decision = decide(head, this, now);
    if (decision.kind !== "wait") return this.#record(decision, listener, now);
    if (this.#waiters.size < MAX_WAITERS) return undefined;
    return this.#record(decision.otherwise, listener, now);
  }

  wait(head: RequestHead, listener: number, answer: (verdict: Decision) => void): void {
    const timer = setTimeout(() => this.#retry(waiter, true), MAX_WAIT_MS);
    const waiter = { head: head.copy(), listener, answer, timer };
    this.#waiters.add(waiter);
  }

  lastActive(): Activity {
    const activity: Activity = new Map();
    for (const sandbox of this.table.sandboxes()) {
      const { id, lastActive } = sandbox;
      if (lastActive > 0 && this.table.find(id) === sandbox) activity.set(id, lastActive);
    }
    return activity;
  }

  #retry(waiter: Waiter, isLastTry: boolean): void {
    const now = Date.now();
    const decision = decide(waiter.head, this, now);
    if (decision.kind === "wait" && !isLastTry) return;
    clearTimeout(waiter.timer);
    this.#waiters.delete(waiter);
    const verdict = decision.kind === "wait" ? decision.otherwise : decision;
    waiter.answer(this.#record(verdict, waiter.listener, now));
  }

  #record(verdict: Decision, listener: number, now: number): Decision {
    if (verdict.kind === "forward") markActive(verdict.sandbox, now);
    countRequest(this.#counts, listener, verdict.kind === "forward" ? ROUTED : verdict.status);
    return verdict;
  }
}

export function markActive(sandbox: RouteEntry, now: number): void {
  if (now > sandbox.lastActive) sandbox.lastActive = now;
}
