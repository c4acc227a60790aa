// Starts this process's router threads, feeds them, and replaces one that dies.
//
// Threads share no table. Each applies the same changes in the same order to a copy of its own, so
// a request takes no lock. The main thread keeps one more copy, from which a new thread is filled
// before it listens.

import { messageOf } from "../../lib/errors.ts";
import { NO_KEYS } from "../decision/keyring.ts";
import type {
  ApiKeys,
  LocalRouters,
  PushedRoute,
  RouterSettings,
  SandboxPod,
} from "../protocol.ts";
import { newRequestCounts, sumRequestCounts } from "../request-counts.ts";
import type { SocketFault } from "../socket-faults.ts";
import { RouteTable, type TableChange } from "../table/route-table.ts";
import { mergeActivity } from "./activity.ts";
import type { Activity, MainCalls, RouterUpdate, ThreadCalls } from "./messages.ts";
import { reservePorts } from "./ports.ts";
import { RouterThread } from "./router-thread.ts";

type LogLine = (fields: object, message: string) => void;
export type RouterLog = Readonly<Record<"info" | "warn" | "error", LogLine>>;

const RESTART_SIGNAL = "SIGUSR2";
const RESTART_DELAY_MS = 100;
const MAX_RESTART_DELAY_MS = 5000;
const EXPIRY_INTERVAL_MS = 5000;
/** A thread answers nothing while it takes in a batch, so a long list goes in pieces. */
const MAX_BATCH = 1000;

export async function startRouters(
  settings: RouterSettings,
  log: RouterLog,
): Promise<LocalRouters> {
  const routers = new RouterThreads(reservePorts(settings), log);
  await routers.start();
  return routers;
}

class RouterThreads implements LocalRouters {
  readonly ports: LocalRouters["ports"];
  onWake?: (id: string) => void;
  readonly #settings: RouterSettings;
  readonly #log: RouterLog;
  readonly #threads: RouterThread<ThreadCalls, MainCalls>[] = [];
  readonly #counts: Float64Array[];
  readonly #table = new RouteTable();
  readonly #expiry = setInterval(() => this.#table.expire(Date.now()), EXPIRY_INTERVAL_MS).unref();
  #keys = NO_KEYS;
  #confirmedAt: number | undefined;
  #batch: RouterUpdate[] = [];
  #restarts = 0;
  #drained: Promise<Activity[]> | undefined;

  constructor(settings: RouterSettings, log: RouterLog) {
    const { extProc, gateway, controlPlane } = settings;
    this.ports = { extProc: extProc.port, gateway: gateway.port, controlPlane: controlPlane.port };
    this.#settings = settings;
    this.#log = log;
    this.#counts = Array.from({ length: settings.threads }, newRequestCounts);
  }

  async start(): Promise<void> {
    try {
      await Promise.all(this.#counts.map((counts, slot) => this.#spawn(slot, counts, 0)));
    } catch (error) {
      await this.#stop();
      throw error;
    }
    for (const [slot, counts] of this.#counts.entries()) void this.#keepAlive(slot, counts);
    process.on(RESTART_SIGNAL, this.#restartAll);
  }

  setPod(pod: SandboxPod): void {
    this.#change({ kind: "pod", pod });
  }

  removePod(namespace: string, name: string): void {
    this.#change({ kind: "podGone", namespace, name });
  }

  setKeys(keys: ApiKeys): void {
    this.#keys = keys;
    this.#send({ kind: "keys", keys });
  }

  confirm(at: number): void {
    this.#confirmedAt = at;
    this.#send({ kind: "confirm", at });
  }

  async push(route: PushedRoute): Promise<void> {
    if (this.#table.isFullOfPushes) throw new Error("too many pushed routes match no Pod");
    this.#change({ kind: "push", route, at: Date.now() });
    await this.flush();
  }

  async evict(id: string): Promise<void> {
    this.#change({ kind: "end", id, evicted: true, at: Date.now() });
    await this.flush();
  }

  async flush(): Promise<void> {
    const batch = this.#batch;
    this.#batch = [];
    // A thread that fails to answer has ended, and its successor is filled before it listens.
    await Promise.allSettled(this.#threads.map(({ calls }) => calls.call("apply", batch)));
  }

  async lastActive(): Promise<Activity> {
    void this.flush();
    const reports =
      this.#drained ?? Promise.all(this.#threads.map((it) => it.calls.call("lastActive")));
    return mergeActivity(await reports);
  }

  async waking(): Promise<string[]> {
    return (await Promise.all(this.#threads.map((it) => it.calls.call("waking")))).flat();
  }

  wake(id: string): void {
    this.onWake?.(id);
  }

  logFault(fault: SocketFault): void {
    this.#log.error(fault, "an exception in the router closed a connection");
  }

  notReady(): string | undefined {
    if (this.#drained) return "the router is shutting down";
    if (!this.#threads.every((thread) => thread.isListening))
      return "a router thread is restarting";
    if (this.#confirmedAt === undefined) return "the router has not seen the sandboxes yet";
    const age = Date.now() - this.#confirmedAt;
    if (age <= this.#settings.maxStalenessMs) return undefined;
    return `the router's view of the sandboxes was last confirmed ${Math.round(age / 1000)} s ago`;
  }

  counters() {
    const requests = sumRequestCounts(this.#counts);
    return { requests, routes: this.#table.size, restarts: this.#restarts };
  }

  async drain(): Promise<void> {
    void this.flush();
    this.#drained ??= Promise.all(
      this.#threads.map(({ calls }) => calls.call("drain").catch((): Activity => new Map())),
    );
    await this.#drained;
    await this.#stop();
  }

  #change(change: TableChange): void {
    this.#table.apply(change, Date.now());
    this.#send(change);
  }

  #send(change: RouterUpdate): void {
    const size = this.#batch.push(change);
    if (size >= MAX_BATCH) void this.flush();
    else if (size === 1) setImmediate(() => this.#batch.length > 0 && this.flush());
  }

  async #spawn(slot: number, counts: Float64Array, activeAt: number): Promise<void> {
    // What is batched is in the table already, and must not be replayed on top of it.
    void this.flush();
    const changes: RouterUpdate[] = [{ kind: "keys", keys: this.#keys }];
    for (const sandbox of this.#table.sandboxes()) {
      sandbox.lastActive = Math.max(sandbox.lastActive, activeAt);
    }
    for (const change of this.#table.snapshot()) changes.push(change);
    if (this.#confirmedAt !== undefined) changes.push({ kind: "confirm", at: this.#confirmedAt });

    const thread = new RouterThread<ThreadCalls, MainCalls>("router/threads/router.worker", this);
    this.#threads[slot] = thread;
    await thread.calls.call("start", this.#settings, counts, changes);
    thread.isListening = true;
  }

  async #keepAlive(slot: number, counts: Float64Array): Promise<void> {
    for (let delay = RESTART_DELAY_MS; ; ) {
      const reason = await this.#threads[slot]?.ended;
      if (this.#drained) return;
      this.#log.error({ thread: slot, reason }, "a router thread ended and is being restarted");
      this.#restarts++;
      await Bun.sleep(delay);
      if (this.#drained) return;
      try {
        // Its record of activity died with it, so any sandbox may have been in use until now.
        await this.#spawn(slot, counts, Date.now());
        this.#log.info({ thread: slot }, "the router thread is back");
        delay = RESTART_DELAY_MS;
      } catch (error) {
        void this.#threads[slot]?.stop(messageOf(error));
        delay = Math.min(delay * 2, MAX_RESTART_DELAY_MS);
      }
    }
  }

  readonly #restartAll = () => {
    for (const thread of this.#threads) void thread.stop(`davit received ${RESTART_SIGNAL}`);
  };

  async #stop(): Promise<void> {
    clearInterval(this.#expiry);
    process.off(RESTART_SIGNAL, this.#restartAll);
    await Promise.all(this.#threads.map((thread) => thread.stop("davit is stopping")));
  }
}
