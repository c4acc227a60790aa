// Pausing and resuming.
//
// The record is written first and the agent told second, each time with the number of the turn. An
// agent ignores a turn that it is past, so racing replicas leave it as the record says, and the
// leader tells it again in case a replica died in between.

import type { Caller } from "../../http/keys/key-store.ts";
import { instant } from "../../lib/clock.ts";
import { durationMs } from "../../lib/duration.ts";
import type { Context } from "../../runtime/part.ts";
import { notRunning, SandboxError } from "../model/errors.ts";
import { expiryOf, pauseOf, type ResumeTerms } from "../model/pause.ts";
import type { PlacedSandbox, Sandbox } from "../model/sandbox.ts";
import type { OnProgress } from "../model/snapshot.ts";
import type { Resumer } from "../snapshot/resumer.ts";
import { pauseChange, recordChange, resumeChange } from "../store/changes.ts";
import { claimOf } from "../store/record.ts";
import type { SandboxStore } from "../store/store.ts";
import { readPaused, storedOf } from "../store/stored.ts";
import { alive, type SandboxService } from "./sandboxes.ts";

/** Each follows a step by somebody else, so only a fight gets this far. */
const MAX_TRIES = 10;
const WAKE_AGAIN_MS = 3000;

export class Pauses {
  readonly #waking = new Set<string>();

  constructor(
    readonly context: Pick<Context, "clock" | "log" | "signal">,
    readonly sandboxes: SandboxService,
    readonly resumer: Resumer,
  ) {}

  /** Without `memory`, its processes end. */
  async pause(caller: Caller, id: string, memory: boolean): Promise<Sandbox> {
    const { store, agents, rollout } = this.sandboxes;
    let sandbox = await this.sandboxes.get(caller, id);
    if (sandbox.pause) sandbox = await this.#reread(sandbox);
    let isOurs = false;
    if (sandbox.state === "running") {
      await Promise.all([
        rollout.requireDone(),
        agents.require(sandbox as PlacedSandbox, "/freeze", this.context.signal),
      ]);
      const written = await store.update(sandbox, (current) => {
        isOurs = current.sandbox.state === "running";
        const pause = pauseOf(
          current.sandbox,
          memory,
          this.#poolRetentionMs(sandbox),
          store.clock.now(),
        );
        return isOurs ? pauseChange(current, pause) : undefined;
      });
      sandbox = written?.state === "paused" ? written : await this.#reread(sandbox);
    }
    if (!sandbox.pause) throw notRunning(sandbox);
    if (sandbox.placement) await this.#align(sandbox as PlacedSandbox);
    if (!isOurs) throw new SandboxError("ALREADY_PAUSED", "The sandbox is already paused.");
    return sandbox;
  }

  /** For a timeout. Fails with 409 unless the sandbox is still as it was when that was seen. */
  async pauseIfUnchanged(store: SandboxStore, sandbox: Sandbox): Promise<void> {
    const claimed = claimOf(sandbox);
    const hasMemory = sandbox.policy.autoPause === "memory";
    await store.write(
      claimed.pod,
      pauseChange(
        claimed,
        pauseOf(sandbox, hasMemory, this.#poolRetentionMs(sandbox), store.clock.now()),
      ),
    );
  }

  /** Resolves once it runs. `wasPaused` is false if it did already. */
  async resume(
    caller: Caller,
    id: string,
    terms: ResumeTerms,
    onProgress?: OnProgress,
  ): Promise<{ sandbox: PlacedSandbox; wasPaused: boolean }> {
    let sandbox = await this.sandboxes.get(caller, id);
    // Another replica may have paused it a moment ago.
    if (!sandbox.pause) sandbox = await this.#reread(sandbox);
    return { wasPaused: !!sandbox.pause, sandbox: await this.#resume(sandbox, terms, onProgress) };
  }

  /** For a command or a file. With `autoResume` it wakes, as for a request through a router. */
  async getAwake(caller: Caller, id: string): Promise<PlacedSandbox> {
    const sandbox = await this.sandboxes.get(caller, id);
    return wakesOnUse(sandbox) ? this.#resume(sandbox, {}) : this.sandboxes.getRunning(caller, id);
  }

  /** For a request that a router holds. It has authorized that request. */
  wake(id: string): void {
    const { clock, log, signal } = this.context;
    const sandbox = this.sandboxes.store.cache.get(id);
    if (!sandbox || !wakesOnUse(sandbox) || this.#waking.has(id)) return;
    this.#waking.add(id);
    void this.#resume(sandbox, {})
      .catch((err: unknown) => {
        log.warn(
          { err, sandbox: id, namespace: sandbox.namespace },
          "A request could not resume its sandbox",
        );
        return clock.sleep(WAKE_AGAIN_MS, signal);
      })
      .finally(() => this.#waking.delete(id));
  }

  /** Counted from now, or from its next pause, and never longer than its pool allows. */
  async setRetention(caller: Caller, id: string, retentionMs: number | undefined): Promise<void> {
    const { store } = this.sandboxes;
    let sandbox = await this.sandboxes.get(caller, id);
    const changed = <P extends Sandbox["pause"]>({
      policy: before,
      pause,
    }: {
      policy?: Sandbox["policy"];
      pause?: P;
    }) => {
      const policy = { ...before, retentionMs };
      return {
        policy,
        pause: pause && {
          ...pause,
          expiresAt: expiryOf(pause.at, policy, this.#poolRetentionMs(sandbox), store.clock.now()),
        },
      };
    };
    for (let tries = 0; tries < MAX_TRIES; tries++, sandbox = await this.#reread(sandbox)) {
      const stored = storedOf(sandbox);
      if (stored) {
        const written = await store.cache.snapshots.update(
          store.kube,
          stored.snapshot,
          ({ spec }) => {
            const record = { ...stored.record, ...readPaused(spec) };
            const { policy, pause } = changed(record);
            const expiresAt = pause?.expiresAt === undefined ? undefined : instant(pause.expiresAt);
            return { record: JSON.stringify({ ...record, policy, pause }), expiresAt };
          },
        );
        if (written && !written.spec.resumedIn) return;
      } else {
        const written = await store.update(sandbox, (it) =>
          it.sandbox.ending ? undefined : recordChange(it, changed(it.record)),
        );
        if (written && !written.ending) return;
      }
    }
    throw contended();
  }

  #poolRetentionMs({ namespace, pool: name }: Sandbox): number | undefined {
    const retention = this.sandboxes.catalog.pools.get({ namespace, name })?.spec.snapshots
      ?.retention;
    return retention === undefined ? undefined : durationMs(retention);
  }

  async #resume(
    known: Sandbox,
    terms: ResumeTerms,
    onProgress?: OnProgress,
  ): Promise<PlacedSandbox> {
    const { store, rollout } = this.sandboxes;
    for (let sandbox = known, tries = 0; tries < MAX_TRIES; tries++) {
      if (sandbox.state === "starting") throw notRunning(sandbox);
      if (sandbox.pause) await rollout.requireDone();
      const resumed = sandbox.placement
        ? await store.update(sandbox, (it) =>
            it.sandbox.state === "paused" ? resumeChange(it, terms, store.clock.now()) : undefined,
          )
        : await this.resumer.resume(sandbox, terms, onProgress);
      if (resumed?.state === "running") {
        if (resumed.turn > 0)
          await Promise.all([
            sandbox.placement && this.#align(resumed),
            store.discardOutdated(resumed.id),
          ]);
        return resumed;
      }
      sandbox = await this.#reread(sandbox);
    }
    throw contended();
  }

  async #align(sandbox: PlacedSandbox): Promise<void> {
    await this.sandboxes.agents.align(sandbox, this.context.signal).catch((cause: unknown) => {
      const what = sandbox.pause
        ? "paused, but its agent has not frozen"
        : "resumed, but its agent has not thawed";
      throw new SandboxError("UNAVAILABLE", `The sandbox is ${what} it yet. davit keeps trying.`, {
        cause,
      });
    });
  }

  async #reread({ id, namespace }: Sandbox): Promise<Sandbox> {
    return alive(id, await this.sandboxes.store.cache.reread(id, namespace));
  }
}

function wakesOnUse({ state, policy }: Sandbox): boolean {
  return state === "paused" && !!policy.autoResume;
}

function contended(): SandboxError {
  return new SandboxError(
    "UNAVAILABLE",
    "Others keep pausing and resuming the sandbox. Try again.",
  );
}
