// Reads each source, works out its targets, hands them to the mirror controller, and reports.

import type { KubeClient } from "../../kube/client.ts";
import { discover } from "../../kube/discovery.ts";
import type { Informer } from "../../kube/informer.ts";
import { apiVersionOf, keyOf, refOf } from "../../kube/resource.ts";
import { Controller } from "../../runtime/controller/controller.ts";
import { hasFinalizer, removeFinalizer } from "../../runtime/controller/finalizers.ts";
import { KUBEMIRROR_FINALIZER, kubemirror, SYNC_STATUS } from "../dialects/kubemirror.ts";
import { kindNameOf } from "../kinds/names.ts";
import type { AnyObject } from "../objects.ts";
import { type PlannedSource, readSource, type Source, selectTargets } from "../plan/source.ts";
import { isPlaceChange, type KindContext } from "./ledger.ts";

export class SourceController {
  readonly #context: KindContext;
  readonly #informer: Informer<AnyObject>;
  /** The sources whose object, and whose namespaces, changed since their last pass began. */
  readonly #unread = new Set<string>();
  readonly #unplanned = new Set<string>();
  readonly #planning = new Set<string>();
  #areMirrorsListed = false;

  constructor(context: KindContext, informer: Informer<AnyObject>) {
    const { leader, resource, sources, mirrors, ledger, namespaces, until } = context;
    this.#context = context;
    this.#informer = informer;
    const controller = new Controller(
      leader,
      { name: `mirror-source/${kindNameOf(resource)}`, needs: [namespaces], until },
      (key, { kube }) => this.#reconcile(key, kube),
    );
    ledger.on("sourceDue", (key, afterMs) => controller.enqueue(key, afterMs));
    ledger.on("mirrorsListed", () => {
      this.#areMirrorsListed = true;
      // What was planned before the mirrors were known may have filled its cap without them.
      for (const { key } of sources.list()) {
        for (const target of [...ledger.pendingTargets(key)]) ledger.setPending(key, target, false);
        sources.set(key, undefined);
        controller.enqueue(key);
      }
    });
    informer.subscribe((next, previous) => {
      const objects = [next ?? [], previous ?? []].flat();
      const key = keyOf((objects[0] as AnyObject).metadata);
      const isKnown = sources.get(key) || mirrors.of(key).size > 0;
      if (!isKnown && !objects.some((object) => this.#isMarked(object))) return;
      this.#unread.add(key);
      controller.enqueue(key);
    }, until);
    namespaces.subscribe((next, previous) => {
      if (!isPlaceChange(next, previous)) return;
      // A source's first pass is not in the index until it ends.
      for (const key of [...sources.list().map((it) => it.key), ...this.#planning]) {
        this.#unplanned.add(key);
        controller.enqueue(key);
      }
    }, until);
  }

  #isMarked(object: AnyObject): boolean {
    return this.#context.policy.dialectsOf(object).length > 0 || this.#hasFinalizer(object);
  }

  #hasFinalizer(object: AnyObject): boolean {
    return (
      hasFinalizer(object, KUBEMIRROR_FINALIZER) &&
      this.#context.policy.dialects.includes(kubemirror)
    );
  }

  async #reconcile(key: string, kube: KubeClient): Promise<undefined> {
    const { sources, mirrors, ledger } = this.#context;
    let source = sources.get(key);
    if (!source || this.#unread.delete(key)) {
      const read = await this.#read(key, kube).catch((error: unknown) => {
        this.#unread.add(key);
        throw error;
      });
      source = await this.#plan(read);
    } else if (this.#unplanned.has(key)) {
      source = await this.#plan(source);
    }
    if (ledger.pendingTargets(key).size > 0 || !this.#areMirrorsListed) return;
    await this.#report(source, kube);
    const isMarked = source.object && this.#isMarked(source.object);
    if (!isMarked && mirrors.of(key).size === 0) sources.set(key, undefined);
  }

  /** From the API server, so that a lagging cache never makes a source look gone. */
  async #read(key: string, kube: KubeClient): Promise<Source> {
    const { resource, policy } = this.#context;
    const ref = refOf(key);
    this.#unread.delete(key);
    const object =
      ref.namespace === policy.ownNamespace
        ? this.#informer.get(key)
        : await kube.get(resource, ref);
    const source = readSource(key, object, policy);
    if (object?.metadata.ownerReferences && source.offers.some((offer) => offer.copiesOwners)) {
      // The garbage collector deletes at once what has a namespaced owner in another namespace.
      const wide = (await discover(kube)).resources.filter(({ namespaced }) => !namespaced);
      object.metadata.ownerReferences = object.metadata.ownerReferences.filter((owner) =>
        wide.some((it) => it.kind === owner.kind && apiVersionOf(it) === owner.apiVersion),
      );
    }
    return source;
  }

  async #plan(read: Source): Promise<PlannedSource> {
    const { leader, sources, mirrors, ledger, namespaces, policy } = this.#context;
    const { key, object } = read;
    const at = (namespace: string) => `${namespace}/${refOf(key).name}`;
    const existing = mirrors.of(key);
    this.#unplanned.delete(key);
    this.#planning.add(key);
    const selection = await selectTargets(read, namespaces.list(), policy, (namespace) =>
      existing.has(at(namespace)),
    ).finally(() => this.#planning.delete(key));
    const before = sources.get(key);
    const source = { ...read, ...selection };
    sources.set(key, source);

    const isChanged = before?.revision !== source.revision;
    const names = new Set([...(before?.targets.keys() ?? []), ...source.targets.keys()]);
    const moved = [...names].filter(
      (name) =>
        isChanged || before?.targets.get(name)?.dialect !== source.targets.get(name)?.dialect,
    );
    for (const target of [...moved.map(at), ...(isChanged ? mirrors.of(key) : [])]) {
      ledger.setPending(key, target, true);
      ledger.emit("targetDue", target);
    }
    for (const finding of [source.problem ?? [], [...source.skipped.values()]].flat()) {
      if (object) leader.events.warning(object, finding.reason, finding.message);
    }
    return source;
  }

  /** Runs once every target has been tried. */
  async #report(source: PlannedSource, kube: KubeClient): Promise<void> {
    const { ledger, resource, policy } = this.#context;
    const { key, object } = source;
    if (!object || object.metadata.namespace === policy.ownNamespace) return;
    const troubled = [...ledger.troubledTargets(key)];
    if (this.#hasFinalizer(object)) {
      const isFailing = (target: string) =>
        ledger.findingsAt(target).some(({ reason }) => reason === "WriteFailed");
      if (source.state === "gone" && troubled.some(isFailing)) return;
      // davit needs none: it finds the mirrors of a source that went while it was down.
      this.#unread.add(key);
      await removeFinalizer(kube, resource, object, KUBEMIRROR_FINALIZER);
      return;
    }
    if (source.state === "gone" || !policy.dialectsOf(object).includes(kubemirror)) return;
    const failed = troubled.filter((target) => source.targets.has(refOf(target).namespace ?? ""));
    const errors = failed.length + source.skipped.size + (source.problem ? 1 : 0);
    const status = `reconciled:${source.targets.size - failed.length},errors:${errors}`;
    if (object.metadata.annotations?.[SYNC_STATUS] === status) return;
    this.#unread.add(key);
    await kube.patch(resource, object.metadata, {
      metadata: {
        resourceVersion: object.metadata.resourceVersion,
        annotations: { [SYNC_STATUS]: status },
      },
    });
  }
}
