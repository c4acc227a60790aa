// The controller of a custom kind. It does what is the same for all of them: the spec check,
// `paused`, the finalizer, conditions, Events, and leaving an unchanged status unwritten.

import type { JsonPatch } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import { keyOf } from "../../kube/resource.ts";
import { hasStatus, isTooLarge } from "../../kube/transport.ts";
import { messageOf } from "../../lib/errors.ts";
import { formatProblems } from "../../lib/validation.ts";
import { type AnyCustom, type CommonStatus, type Kind, validateSpec } from "../kinds/kind.ts";
import { objectStates, reconcileMetrics } from "../metrics.ts";
import type { Leader } from "../part.ts";
import {
  conditionsFor,
  type ExtraCondition,
  type Health,
  healthOf,
  reconciling,
  resting,
  stalled,
} from "./conditions.ts";
import { Controller, type ControllerOptions, type Pass, type Requeue } from "./controller.ts";
import { addFinalizer, hasFinalizer, removeFinalizer } from "./finalizers.ts";
import { Stall, stallOf } from "./outcomes.ts";

/** What caused a `Stall` may not be watched. */
const STALL_RETRY_MS = 10_000;

export type StatusOf<T extends AnyCustom> = Omit<NonNullable<T["status"]>, keyof CommonStatus>;

export interface Outcome<T extends AnyCustom> extends Requeue {
  readonly health: Health;
  /** Each field given replaces the stored one, and `undefined` removes it. The others stay. */
  readonly status?: StatusOf<T>;
  readonly conditions?: readonly ExtraCondition[];
}

export interface Reconciler<T extends AnyCustom> extends Omit<ControllerOptions, "name"> {
  /** Gets a valid spec, with its defaults. It may throw a `Stall`; any other throw is retried. */
  reconcile(object: T, pass: Pass): Promise<Outcome<T>>;
  /**
   * If given, the object gets a finalizer before its first pass and keeps it until this says
   * "done". It must be repeatable, and must not count on a valid spec.
   */
  finalize?(object: T, pass: Pass): Promise<Outcome<T> | "done">;
  /** The object is gone: drop what was kept in memory for it. */
  forget?(key: string): void;
}

/** A change of an object's status alone starts no pass. */
export function reconcileKind<T extends AnyCustom>(
  leader: Leader,
  kind: Kind<T>,
  reconciler: Reconciler<T>,
): Controller {
  const objects = leader.watch(kind);
  const passes = new KindPasses(leader, kind, objects, reconciler);
  const options = {
    ...reconciler,
    name: kind.kind.toLowerCase(),
    needs: [objects, ...(reconciler.needs ?? [])],
  };
  const controller = new Controller(leader, options, (key, pass) => passes.run(key, pass));
  objects.subscribe((next, previous) => {
    const changed = next ?? previous;
    if (changed && !Bun.deepEquals(inputsOf(next), inputsOf(previous)))
      controller.enqueue(keyOf(changed.metadata));
  }, controller.signal);
  countStates(kind, objects, controller.signal);
  return controller;
}

function countStates<T extends AnyCustom>(
  kind: Kind<T>,
  objects: Informer<T>,
  signal: AbortSignal,
): void {
  const states = ["ready", "reconciling", "stalled", "resting"];
  const labelsOf = ({ status }: AnyCustom) => ({
    kind: kind.kind,
    state: healthOf(status?.conditions)?.state ?? "reconciling",
  });
  if (signal.aborted) return;
  for (const state of states) objectStates.set({ kind: kind.kind, state }, 0);
  objects.subscribe((next, previous) => {
    if (previous) objectStates.dec(labelsOf(previous));
    if (next) objectStates.inc(labelsOf(next));
  }, signal);
  signal.addEventListener("abort", () => {
    for (const state of states) objectStates.remove({ kind: kind.kind, state });
  });
}

function inputsOf(object: AnyCustom | undefined): unknown {
  return object && { ...object.metadata, resourceVersion: undefined };
}

class KindPasses<T extends AnyCustom> {
  constructor(
    readonly leader: Leader,
    readonly kind: Kind<T>,
    readonly objects: Informer<T>,
    readonly reconciler: Reconciler<T>,
  ) {}

  async run(key: string, pass: Pass): Promise<Requeue | undefined> {
    const object = this.objects.get(key);
    if (!object) return void this.reconciler.forget?.(key);
    let outcome: Outcome<T> | undefined;
    try {
      outcome = await (object.metadata.deletionTimestamp
        ? this.#finalize(object, pass)
        : this.#reconcile(object, pass));
    } catch (error) {
      if (!(error instanceof Stall)) {
        await this.#reportFailure(object, error);
        throw error;
      }
      outcome = { health: stalled(error.reason, error.message), requeueAfterMs: STALL_RETRY_MS };
    }
    if (outcome)
      await this.#report(object, outcome).catch((error: unknown) =>
        isTooLarge(error) ? this.#report(object, shortened(outcome)) : Promise.reject(error),
      );
    return outcome;
  }

  async #reconcile(object: T, pass: Pass): Promise<Outcome<T>> {
    if ((object.spec as { paused?: boolean } | undefined)?.paused) {
      return { health: resting("Paused", "spec.paused is true, so davit changes nothing.") };
    }
    const spec = validateSpec(this.kind, object);
    if (!spec.ok) return { health: stalled("InvalidSpec", formatProblems(spec.problems)) };
    let current = object;
    if (this.reconciler.finalize && !hasFinalizer(object)) {
      current = await addFinalizer(pass.kube, this.kind, object);
      this.objects.absorb(current);
    }
    return this.reconciler.reconcile({ ...current, spec: spec.value }, pass);
  }

  async #finalize(object: T, pass: Pass): Promise<Outcome<T> | undefined> {
    if (!hasFinalizer(object)) return undefined;
    const outcome = (await this.reconciler.finalize?.(object, pass)) ?? "done";
    if (outcome !== "done") return outcome;
    await removeFinalizer(pass.kube, this.kind, object);
    return undefined;
  }

  async #reportFailure(object: T, error: unknown): Promise<void> {
    if (this.leader.signal.aborted || hasStatus(error, 409)) return;
    const health =
      stallOf(error) ?? reconciling("Retrying", `The last attempt failed: ${messageOf(error)}`);
    // The first fault is the one to log.
    await this.#report(object, { health }).catch(() => undefined);
  }

  async #report(object: T, { health, status, conditions = [] }: Outcome<T>): Promise<void> {
    const { uid, generation } = object.metadata;
    // The pass may have written status itself.
    const latest = this.objects.get(object.metadata);
    if (latest?.metadata.uid !== uid) return;
    const previous = latest.status?.conditions ?? [];
    const changes = statusPatch(latest.status ?? {}, {
      ...status,
      observedGeneration: generation,
      conditions: conditionsFor(health, conditions, {
        previous,
        owns: this.kind.definition.conditions,
        generation,
        now: this.leader.clock.now(),
      }),
    });
    if (changes.length === 0) return;
    try {
      const patch: JsonPatch = [{ op: "test", path: "/metadata/uid", value: uid }, ...changes];
      this.objects.absorb(
        await this.leader.kube.patch(this.kind, object.metadata, patch, { subresource: "status" }),
      );
    } catch (error) {
      if (hasStatus(error, 404)) return;
      throw error;
    }
    this.#announce(object, health, healthOf(previous));
  }

  #announce(object: T, { state, reason, message }: Health, before: Health | undefined): void {
    const isStalled = state === "stalled";
    if (
      before?.state === state &&
      before.reason === reason &&
      (!isStalled || before.message === message)
    )
      return;
    const { events, log } = this.leader;
    if (isStalled)
      reconcileMetrics.terminalErrors.inc({ controller: this.kind.kind.toLowerCase() });
    events[isStalled ? "warning" : "normal"](object, reason, message);
    const fields = { kind: this.kind.kind, object: keyOf(object.metadata), state, reason, message };
    log[isStalled ? "warn" : "info"](fields, "Status changed");
  }
}

/** Without the lists in its status, which are what grows with the spec. */
function shortened<T extends AnyCustom>({
  health,
  status = {} as StatusOf<T>,
  ...rest
}: Outcome<T>): Outcome<T> {
  const fields = Object.entries(status).map(([name, value]) => [
    name,
    Array.isArray(value) ? undefined : value,
  ]);
  const message = `${health.message} The details are left out: the object is too large to store them.`;
  return { ...rest, health: { ...health, message }, status: Object.fromEntries(fields) };
}

export function statusPatch(stored: object, wanted: object): JsonPatch {
  return Object.entries(wanted).flatMap(([field, value]): JsonPatch => {
    const before = (stored as Record<string, unknown>)[field];
    if (Bun.deepEquals(before, value)) return [];
    return [{ op: value === undefined ? "remove" : "add", path: `/status/${field}`, value }];
  });
}
