// What a kind's two controllers know between them. All of it is rebuilt after a restart.
//
// The source controller plans each source and marks its targets as pending. The mirror controller
// tries each target and notes what it found. When a source has nothing pending, its controller
// reports on it. Each index has one writer, and neither controller knows the other.

import { EventEmitter } from "node:events";
import type { Namespace } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import type { Resource } from "../../kube/resource.ts";
import { refOf } from "../../kube/resource.ts";
import type { Leader } from "../../runtime/part.ts";
import type { AnyObject } from "../objects.ts";
import type { TargetFinding } from "../plan/decide.ts";
import type { Policy } from "../plan/policy.ts";
import type { PlannedSource } from "../plan/source.ts";

class SetMap {
  readonly #sets = new Map<string, Set<string>>();

  get(key: string): ReadonlySet<string> {
    return this.#sets.get(key) ?? new Set();
  }

  put(key: string, value: string, present: boolean): void {
    const set = this.#sets.get(key) ?? new Set();
    if (present) set.add(value);
    else set.delete(value);
    if (set.size > 0) this.#sets.set(key, set);
    else this.#sets.delete(key);
  }
}

/** The planned sources, by key. The source controller writes it. */
export class SourceIndex {
  readonly #sources = new Map<string, PlannedSource>();
  readonly #byName = new SetMap();

  get(key: string): PlannedSource | undefined {
    return this.#sources.get(key);
  }

  list(): PlannedSource[] {
    return [...this.#sources.values()];
  }

  set(key: string, source: PlannedSource | undefined): void {
    if (source) this.#sources.set(key, source);
    else this.#sources.delete(key);
    this.#byName.put(refOf(key).name, key, source !== undefined);
  }

  named(name: string): PlannedSource[] {
    return [...this.#byName.get(name)].flatMap((key) => this.get(key) ?? []);
  }

  pushingTo(target: string): PlannedSource[] {
    const { namespace = "", name } = refOf(target);
    return this.named(name).filter(({ targets }) => targets.has(namespace));
  }
}

/** The keys of the objects that say they are mirrors. The mirror controller writes it. */
export class MirrorIndex {
  readonly #bySource = new SetMap();
  readonly #byNamespace = new SetMap();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  of(source: string): ReadonlySet<string> {
    return this.#bySource.get(source);
  }

  in(namespace: string): ReadonlySet<string> {
    return this.#byNamespace.get(namespace);
  }

  put(key: string, source: string | undefined, present: boolean): void {
    this.#size += present ? 1 : -1;
    this.#byNamespace.put(refOf(key).namespace ?? "", key, present);
    if (source !== undefined) this.#bySource.put(source, key, present);
  }
}

/** How far each source's targets are, and how the two controllers wake each other. */
export class Ledger extends EventEmitter<{
  sourceDue: [key: string, afterMs?: number];
  targetDue: [key: string];
  mirrorsListed: [];
}> {
  readonly #pendingBySource = new SetMap();
  readonly #pendingByTarget = new SetMap();
  readonly #troubledBySource = new SetMap();
  readonly #findings = new Map<string, readonly TargetFinding[]>();

  /** The source's targets that have not been tried since it changed. */
  pendingTargets(source: string): ReadonlySet<string> {
    return this.#pendingBySource.get(source);
  }

  sourcesAwaiting(target: string): ReadonlySet<string> {
    return this.#pendingByTarget.get(target);
  }

  setPending(source: string, target: string, isPending: boolean): void {
    this.#pendingBySource.put(source, target, isPending);
    this.#pendingByTarget.put(target, source, isPending);
  }

  troubledTargets(source: string): ReadonlySet<string> {
    return this.#troubledBySource.get(source);
  }

  findingsAt(target: string): readonly TargetFinding[] {
    return this.#findings.get(target) ?? [];
  }

  allFindings(): TargetFinding[] {
    return [...this.#findings.values()].flat();
  }

  setFindings(target: string, findings: readonly TargetFinding[]): void {
    for (const { source = "" } of this.findingsAt(target))
      this.#troubledBySource.put(source, target, false);
    for (const { source = "" } of findings) this.#troubledBySource.put(source, target, true);
    if (findings.length > 0) this.#findings.set(target, findings);
    else this.#findings.delete(target);
  }
}

/** What both controllers of a kind are given. */
export interface KindContext {
  readonly leader: Leader;
  readonly policy: Policy;
  readonly resource: Resource<AnyObject>;
  readonly sources: SourceIndex;
  readonly mirrors: MirrorIndex;
  readonly ledger: Ledger;
  readonly namespaces: Informer<Namespace>;
  readonly scanIntervalMs: number;
  readonly until: AbortSignal;
}

/** Whether a change to a namespace can change what it gets. */
export function isPlaceChange(
  next: Namespace | undefined,
  previous: Namespace | undefined,
): boolean {
  const [now, before] = [next, previous].map(
    (it) => it && [it.metadata.labels, it.metadata.deletionTimestamp],
  );
  return !Bun.deepEquals(now, before);
}
