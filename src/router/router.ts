// One router thread's state, and the effects around `decide`: waiting, activity and counting.
import { type Decision, decide, type View, type Wait } from "./decision/decide.ts";
import { Keyring, NO_KEYS } from "./decision/keyring.ts";
import type { RequestHead } from "./decision/request-head.ts";
import { bareDomain } from "./decision/target.ts";
import type { RouterSettings } from "./protocol.ts";
import { countRequest, ROUTED } from "./request-counts.ts";
import { type RouteEntry, RouteTable } from "./table/route-table.ts";
import type { Activity, RouterUpdate } from "./threads/messages.ts";

export const MAX_WAIT_MS = 2000;
export const MAX_WAITERS = 1024;
/** Under the minute after which most clients and load balancers give up. */
export const MAX_WAKE_MS = 55_000;
/** What Envoy is asked to wait for such a request. */
export const WAKE_TIMEOUT_SECONDS = 60;
/** Counted apart, since they wait so much longer. */
const MAX_WAKERS = 4096;
export const MAX_WAKERS_OF_ONE = 256;

interface Waiter {
  readonly head: RequestHead;
  readonly listener: number;
  readonly answer: (verdict: Decision) => void;
  readonly timer: Timer;
  readonly wakes: string | undefined;
}

export class Router implements View {
  readonly table = new RouteTable((sandbox) => this.onUnroutable(sandbox));
  keys = new Keyring(NO_KEYS);
  freshUntil = 0;
  readonly domain: string;
  onUnroutable: (sandbox: RouteEntry) => void = () => {};
  onKeys: () => void = () => {};
  onWake: (id: string) => void = () => {};
  readonly #maxStalenessMs: number;
  readonly #counts: Float64Array;
  readonly #waiters = new Set<Waiter>();
  /** How many of those wait for each paused sandbox. */
  readonly #wakers = new Map<string, number>();
  #wakerCount = 0;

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
    if (changes.some(({ kind }) => kind === "keys")) this.onKeys();
    for (const waiter of this.#waiters) this.#retry(waiter, false);
  }

  /** The caller passes a `Wait` on to `wait`. */
  route(head: RequestHead, listener: number, now: number): Decision | Wait {
    const decision = decide(head, this, now);
    if (decision.kind !== "wait") return this.#record(decision, listener, now);
    const hasRoom = decision.wakes
      ? this.#wakerCount < MAX_WAKERS && (this.#wakers.get(decision.wakes) ?? 0) < MAX_WAKERS_OF_ONE
      : this.#waiters.size - this.#wakerCount < MAX_WAITERS;
    return hasRoom ? decision : this.#record(decision.otherwise, listener, now);
  }

  wait(
    head: RequestHead,
    listener: number,
    { wakes }: Wait,
    answer: (verdict: Decision) => void,
  ): void {
    const timer = setTimeout(() => this.#retry(waiter, true), wakes ? MAX_WAKE_MS : MAX_WAIT_MS);
    const waiter = { head: head.copy(), listener, answer, timer, wakes };
    this.#waiters.add(waiter);
    if (!wakes) return;
    this.#countWaker(wakes, 1);
    this.onWake(wakes);
  }

  waking(): string[] {
    return [...this.#wakers.keys()];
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
    if (waiter.wakes) this.#countWaker(waiter.wakes, -1);
    const verdict = decision.kind === "wait" ? decision.otherwise : decision;
    waiter.answer(this.#record(verdict, waiter.listener, now));
  }

  #countWaker(id: string, change: number): void {
    const count = (this.#wakers.get(id) ?? 0) + change;
    this.#wakerCount += change;
    if (count > 0) this.#wakers.set(id, count);
    else this.#wakers.delete(id);
  }

  #record(verdict: Decision, listener: number, now: number): Decision {
    if (verdict.kind === "forward") markActive(verdict.sandbox, now);
    countRequest(this.#counts, listener, verdict.kind === "forward" ? ROUTED : verdict.status);
    return verdict;
  }
}

export function markActive(sandbox: Pick<RouteEntry, "lastActive">, now: number): void {
  if (now > sandbox.lastActive) sandbox.lastActive = now;
}
