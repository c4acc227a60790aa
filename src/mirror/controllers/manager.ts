// Runs controllers for just the kinds that are in use.

import { type Namespace, Namespaces } from "../../kube/builtin.ts";
import { discover } from "../../kube/discovery.ts";
import type { Informer } from "../../kube/informer.ts";
import { apiVersionOf, type Resource } from "../../kube/resource.ts";
import { backoffMs } from "../../lib/clock.ts";
import { durationMs } from "../../lib/duration.ts";
import { messageOf } from "../../lib/errors.ts";
import { inParallel } from "../../lib/parallel.ts";
import type { Leader } from "../../runtime/part.ts";
import { MIRROR_SELECTOR, SOURCE_SELECTOR } from "../dialects/kubemirror.ts";
import { chooseKinds, coreKinds, hasAny, notNamed } from "../kinds/choice.ts";
import { groupKindOf, kindNameOf } from "../kinds/names.ts";
import type { MirrorFinding } from "../model.ts";
import type { AnyObject } from "../objects.ts";
import { Policy } from "../plan/policy.ts";
import type { MirrorSettings } from "../settings.ts";
import { type KindReading, kindReaders, scans } from "./metrics.ts";
import { Registration } from "./registration.ts";

const SCANS_AT_ONCE = 4;
const UNREADABLE = "KindUnreadable";

export class KindManager {
  readonly #leader: Leader;
  readonly #settings: MirrorSettings;
  readonly #namespaces: Informer<Namespace>;
  /** All of these are by kind name. */
  readonly #running = new Map<string, Registration>();
  #problems = new Map<string, MirrorFinding>();
  #allowed: readonly string[] = [];

  constructor(leader: Leader, settings: MirrorSettings) {
    this.#leader = leader;
    this.#settings = settings;
    this.#namespaces = leader.watch(Namespaces, { metadataOnly: true });
  }

  /** Scans at once and then periodically, until the term ends. */
  async run(): Promise<void> {
    const { signal, log, clock } = this.#leader;
    const intervalMs = durationMs(this.#settings.scanInterval);
    const read = () => this.#read();
    kindReaders.add(read);
    for (let failures = 0; !signal.aborted; ) {
      const problems = await this.#scan();
      if (signal.aborted) break;
      for (const [kind, { message }] of problems) {
        if (this.#problems.get(kind)?.message !== message)
          log.warn({ kind, problem: message }, "A kind cannot be mirrored");
      }
      this.#problems = problems;
      failures = [...problems.values()].some((it) => it.reason === UNREADABLE) ? failures + 1 : 0;
      scans.inc({ result: failures > 0 ? "error" : "success" });
      await clock.sleep(failures > 0 ? backoffMs(failures, 500, intervalMs) : intervalMs, signal);
    }
    kindReaders.delete(read);
  }

  async #scan(): Promise<Map<string, MirrorFinding>> {
    const problems = new Map<string, MirrorFinding>();
    const attempt = (name: string, work: Promise<unknown>) =>
      work.catch((error) => problems.set(name, { reason: UNREADABLE, message: messageOf(error) }));
    const core = coreKinds(this.#settings);
    await Promise.all([
      ...core.map((resource) => attempt(kindNameOf(resource), this.#register(resource))),
      attempt("discovery", this.#scanOthers(core.map(kindNameOf), problems)),
    ]);
    return problems;
  }

  async #scanOthers(core: string[], problems: Map<string, MirrorFinding>): Promise<void> {
    const { kube } = this.#leader;
    const discovery = await discover(kube);
    const choice = chooseKinds(this.#settings, discovery);
    for (const [name, problem] of choice.problems) problems.set(name, problem);
    this.#allowed = choice.allowed.map(kindNameOf);
    const unsure = new Set<string>();
    for (const [name, { context }] of this.#running) {
      if (discovery.stale.has(apiVersionOf(context.resource)))
        unsure.add(groupKindOf(context.resource));
      else if (!core.includes(name) && !this.#allowed.includes(name)) this.#unregister(name);
    }
    const todo = [...choice.allowed, ...choice.withheld].filter(
      (it) => !core.includes(kindNameOf(it)) && !unsure.has(groupKindOf(it)),
    );
    await inParallel(todo, SCANS_AT_ONCE, async (resource) => {
      const name = kindNameOf(resource);
      try {
        if (choice.allowed.includes(resource)) await this.#scanKind(resource);
        else if (await hasAny(kube, resource, SOURCE_SELECTOR))
          problems.set(name, notNamed(resource));
      } catch (error) {
        problems.set(name, { reason: UNREADABLE, message: messageOf(error) });
      }
    });
  }

  /** A list that fails throws, and so changes nothing. */
  async #scanKind(resource: Resource): Promise<void> {
    const { kube } = this.#leader;
    const policy = this.#policyFor(resource);
    if (policy.dialects.length === 0) return;
    const isUsed =
      policy.seesAll ||
      (await hasAny(kube, resource, SOURCE_SELECTOR)) ||
      (await hasAny(kube, resource, MIRROR_SELECTOR));
    if (isUsed) return this.#register(resource);
    // A source that just lost its label may still have kubemirror's finalizer to lose.
    const name = kindNameOf(resource);
    if (this.#running.get(name)?.context.sources.list().length === 0) this.#unregister(name);
    else if (this.#running.has(name)) await this.#register(resource);
  }

  async #register(resource: Resource): Promise<void> {
    const kind = kindNameOf(resource);
    const registration =
      this.#running.get(kind) ??
      new Registration({
        leader: this.#leader,
        resource: resource as Resource<AnyObject>,
        policy: this.#policyFor(resource),
        namespaces: this.#namespaces,
        scanIntervalMs: durationMs(this.#settings.scanInterval),
      });
    if (registration.state === "fully-registered") return;
    this.#running.set(kind, registration);
    await registration.complete();
    this.#leader.log.info({ kind }, "Mirroring a kind");
  }

  #unregister(kind: string): void {
    this.#running.get(kind)?.stop();
    this.#running.delete(kind);
    this.#leader.log.info({ kind }, "No longer watching a kind");
  }

  #policyFor(resource: Resource): Policy {
    return new Policy(resource, this.#settings, this.#leader.config.namespace);
  }

  #read(): KindReading[] {
    const kinds = new Set([...this.#allowed, ...this.#running.keys(), ...this.#problems.keys()]);
    return [...kinds].map((kind) => {
      const registration = this.#running.get(kind);
      const { ledger, mirrors, sources: index } = registration?.context ?? {};
      const isBlind = registration && (registration.problem ?? this.#namespaces.problem);
      const reason = this.#problems.get(kind)?.reason ?? (isBlind ? UNREADABLE : []);
      const sources = index?.list() ?? [];
      const findings = [
        ...sources.flatMap((it) => [
          ...(it.object && it.problem ? [it.problem] : []),
          ...it.skipped.values(),
        ]),
        ...(ledger?.allFindings() ?? []),
      ];
      return {
        kind,
        state: registration?.state ?? "not-registered",
        sources: sources.filter((it) => it.object && ["active", "held"].includes(it.state)).length,
        mirrors: mirrors?.size ?? 0,
        reasons: [reason, findings.map((it) => it.reason)].flat(),
      };
    });
  }
}
