// What a kind's two controllers know between them. All of it is rebuilt after a restart.

import type { Namespace } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { type Resource, refOf } from "../../kube/resource.ts";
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

export class Ledger {
  readonly sources = new Map<string, PlannedSource>();
  /** By source: the keys of the objects that name it. */
  readonly claimants = new SetMap();
  /** By namespace: the keys of the mirrors in it. */
  readonly residents = new SetMap();
  /** By source: the targets that have not been tried since it changed. */
  readonly pending = new SetMap();
  /** By source: the targets that have a problem. */
  readonly troubled = new SetMap();
  /** By target. */
  readonly findings = new Map<string, readonly TargetFinding[]>();
  mirrorCount = 0;
  /** Each controller sets its own when it starts. */
  enqueueSource: (key: string, afterMs?: number) => void = () => {};
  enqueueMirror: ((key: string) => void) | undefined;
  readonly #byName = new SetMap();
  readonly #awaiting = new SetMap();

  setPending(source: string, target: string, isPending: boolean): void {
    this.pending.put(source, target, isPending);
    this.#awaiting.put(target, source, isPending);
  }

  sourcesAwaiting(target: string): PlannedSource[] {
    return [...this.#awaiting.get(target)].flatMap((key) => this.sources.get(key) ?? []);
  }

  setSource(key: string, source: PlannedSource | undefined): void {
    if (source) this.sources.set(key, source);
    else this.sources.delete(key);
    this.#byName.put(refOf(key).name, key, source !== undefined);
  }

  sourcesNamed(name: string): PlannedSource[] {
    return [...this.#byName.get(name)].flatMap((key) => this.sources.get(key) ?? []);
  }

  sourcesPushingTo(target: string): PlannedSource[] {
    const { namespace = "", name } = refOf(target);
    return this.sourcesNamed(name).filter(({ targets }) => targets.has(namespace));
  }

  setFindings(target: string, findings: readonly TargetFinding[]): void {
    for (const { source = "" } of this.findings.get(target) ?? [])
      this.troubled.put(source, target, false);
    for (const { source = "" } of findings) this.troubled.put(source, target, true);
    if (findings.length > 0) this.findings.set(target, findings);
    else this.findings.delete(target);
  }

  reasons(): string[] {
    const ofSources = [...this.sources.values()].flatMap(({ object, problem, skipped }) => [
      ...(object && problem ? [problem] : []),
      ...skipped.values(),
    ]);
    return [...ofSources, ...[...this.findings.values()].flat()].map(({ reason }) => reason);
  }
}

/** What both controllers of a kind are given. */
export interface KindContext {
  readonly leader: Leader;
  readonly policy: Policy;
  readonly resource: Resource<AnyObject>;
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
