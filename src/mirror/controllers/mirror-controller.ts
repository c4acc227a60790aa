// Keeps each mirror as its source wants it. Each target is a key of its own, with its own retries.

import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import { keyOf, refOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { messageOf } from "../../lib/errors.ts";
import { Controller, type Requeue } from "../../runtime/controller/controller.ts";
import { BadInput } from "../errors.ts";
import { kindNameOf } from "../kinds/names.ts";
import type { AnyObject } from "../objects.ts";
import { copyFor } from "../plan/copy.ts";
import {
  decideMirror,
  type MirrorDecision,
  type MirrorStep,
  sourceOf,
  type TargetFinding,
} from "../plan/decide.ts";
import { isSourceKey } from "../plan/policy.ts";
import type { PlannedSource } from "../plan/source.ts";
import { isPlaceChange, type KindContext } from "./ledger.ts";
import { MirrorWriter } from "./write.ts";

export const MIRROR_WORKERS = 16;
/** Gathers the news of many targets into one report on their source. */
const REPORT_AFTER_MS = 200;

export class MirrorController {
  readonly #context: KindContext;
  readonly #informer: Informer<AnyObject>;
  readonly #controller: Controller;
  /** The cache has no content, so this says which version of a mirror matched which source. */
  readonly #verified = new Map<string, { version: string; revision: string }>();
  /** The watch's echo of our own write is not worth a pass. */
  readonly #writing = new Set<string>();

  constructor(context: KindContext, informer: Informer<AnyObject>) {
    const { leader, resource, mirrors, ledger, namespaces, until } = context;
    const name = `mirror/${kindNameOf(resource)}`;
    this.#context = context;
    this.#informer = informer;
    const controller = new Controller(
      leader,
      { name, workers: MIRROR_WORKERS, needs: [namespaces], until },
      (key, { kube }) => this.#reconcile(key, kube),
    );
    this.#controller = controller;
    ledger.on("targetDue", (key) => controller.enqueue(key));
    informer.subscribe((next, previous) => this.#onChange(next, previous), until);
    namespaces.subscribe((next, previous) => {
      if (!next || !isPlaceChange(next, previous)) return;
      for (const key of mirrors.in(next.metadata.name)) controller.enqueue(key);
    }, until);
    ledger.emit("mirrorsListed");
  }

  #onChange(next: AnyObject | undefined, previous: AnyObject | undefined): void {
    const { sources } = this.#context;
    const key = keyOf(((next ?? previous) as AnyObject).metadata);
    const [was, is] = [this.#index(key, previous, false), this.#index(key, next, true)];
    if (!is) this.#verified.delete(key);
    if (this.#writing.has(key)) return;
    if (was || is || sources.pushingTo(key).length > 0) this.#controller.enqueue(key);
  }

  #index(key: string, object: AnyObject | undefined, present: boolean): boolean {
    const { sources, mirrors, ledger, policy } = this.#context;
    const mark = object && policy.mirrorMarkOf(object);
    if (!mark) return false;
    const { source = "" } = mark;
    mirrors.put(key, mark.source, present);
    // A source that is gone is forgotten with its last mirror.
    if (!present && sources.get(source) && mirrors.of(source).size === 0)
      ledger.emit("sourceDue", source, REPORT_AFTER_MS);
    return true;
  }

  async #reconcile(key: string, kube: KubeClient): Promise<Requeue | undefined> {
    const { sources, ledger, policy, resource, scanIntervalMs } = this.#context;
    const cached = this.#informer.get(key);
    const concerned = [...ledger.sourcesAwaiting(key)].flatMap((it) => sources.get(it) ?? []);
    let existing = cached;
    let decision = this.#decideMirror(key, existing);
    try {
      // A watch by label does not show what else has the name, nor a mirror that lost its label.
      const mayHide = !cached && !policy.seesAll;
      if (mayHide || (cached && decision.step && !this.#isVerified(cached, decision.step))) {
        const isClosed = refOf(key).namespace === policy.ownNamespace && !decision.step;
        existing = isClosed ? undefined : await kube.get(resource, refOf(key));
        decision = this.#decideMirror(key, existing);
      }
      if (decision.step) await this.#take(key, decision.step, existing, kube);
    } catch (error) {
      // A lost race is not news, and the retry comes at once.
      if (hasStatus(error, 409)) throw error;
      const { step, findings } = decision;
      const source = sourceOf(step);
      const reason = error instanceof BadInput ? "TransformFailed" : "WriteFailed";
      decision = {
        findings: [...findings, { source, reason, message: `${key}: ${messageOf(error)}` }],
      };
      this.#note(key, decision.findings, existing, concerned);
      if (!(error instanceof BadInput)) throw error;
      return undefined;
    }
    this.#note(key, decision.findings, existing, concerned);
    const isUnwatched = existing && !cached && decision.findings.length > 0;
    return isUnwatched ? { requeueAfterMs: scanIntervalMs } : undefined;
  }

  #decideMirror(key: string, existing: AnyObject | undefined): MirrorDecision {
    const { sources, ledger, policy, namespaces } = this.#context;
    const { namespace = "", name } = refOf(key);
    const named = existing && policy.mirrorMarkOf(existing)?.source;
    const owner = sources.get(named ?? "");
    // Its pass comes back to this object, once it has asked the API server.
    if (named && !owner && isSourceKey(named)) ledger.emit("sourceDue", named);
    const pushingSources = sources.pushingTo(key);
    const target = { namespace, name };
    return decideMirror(
      { target, namespace: namespaces.get(namespace), existing, owner, pushingSources },
      policy,
    );
  }

  #isVerified({ metadata }: AnyObject, step: MirrorStep): boolean {
    const verified = this.#verified.get(keyOf(metadata));
    return (
      step.kind === "write" &&
      verified?.version === metadata.resourceVersion &&
      verified.revision === step.source.revision
    );
  }

  async #take(key: string, step: MirrorStep, existing: AnyObject | undefined, kube: KubeClient) {
    const { resource, policy } = this.#context;
    const writer = new MirrorWriter(kube, resource);
    if (step.kind === "withdraw") {
      if (existing) await writer.withdraw(existing, step.mark);
      return;
    }
    if (existing && this.#isVerified(existing, step)) return;
    const copy = copyFor(step.order, policy);
    this.#writing.add(key);
    try {
      const mirror = await writer.converge(step.order, copy, existing);
      const version = mirror.metadata.resourceVersion;
      this.#informer.absorb(mirror);
      this.#verified.set(key, { version, revision: step.source.revision });
      // Someone else was quick, and their change was taken for our echo.
      if (this.#informer.get(key)?.metadata.resourceVersion !== version)
        this.#controller.enqueue(key, REPORT_AFTER_MS);
    } finally {
      this.#writing.delete(key);
    }
  }

  /** `concerned` are the sources that awaited this target, as they were when the pass began. */
  #note(
    key: string,
    findings: readonly TargetFinding[],
    existing: AnyObject | undefined,
    concerned: readonly PlannedSource[],
  ): void {
    const { leader, sources, ledger, policy } = this.#context;
    const isNews = !Bun.deepEquals(findings, ledger.findingsAt(key));
    if (isNews) ledger.setFindings(key, findings);
    for (const { source = "", reason, message } of isNews ? findings : []) {
      const isPull = existing && policy.mirrorMarkOf(existing)?.pull && reason !== "Conflict";
      const about = isPull ? existing : (sources.get(source)?.object ?? existing);
      if (about) leader.events.warning(about, reason, message);
    }
    for (const { key: source, revision } of concerned) {
      // If the source has changed since, this key is queued again and still counts as untried.
      if (sources.get(source)?.revision === revision) ledger.setPending(source, key, false);
    }
    for (const { key: source } of [
      ...concerned,
      ...(isNews ? sources.named(refOf(key).name) : []),
    ]) {
      if (ledger.pendingTargets(source).size === 0)
        ledger.emit("sourceDue", source, REPORT_AFTER_MS);
    }
  }
}
