// One run of a build: its steps in an ordinary sandbox, and a snapshot of what they leave.

import type { BuildStep } from "../../agent/contract.ts";
import type { Caller } from "../../http/keys/key-store.ts";
import { instant } from "../../lib/clock.ts";
import { durationMs } from "../../lib/duration.ts";
import type { SandboxSnapshot } from "../kinds.ts";
import { SandboxError } from "../model/errors.ts";
import { ENDINGS, type PlacedSandbox } from "../model/sandbox.ts";
import type { SandboxBuild } from "./kind.ts";
import type { BuildLog } from "./log.ts";
import { type PlannedStep, planSteps, poolFor, type Recipe } from "./plan.ts";
import type { TemplateRef, Templates } from "./templates.ts";

/** In the metadata of a build's sandbox. */
export const BUILD_MARK = "davit.dev/build";
/** How long the snapshot of some steps is kept after its last use. */
const CACHE_MS = 24 * 3_600_000;
/** Each snapshot holds all that has changed since the image, so quick steps are not worth one. */
const WORTH_CACHING_MS = 1000;

export interface BuildRequest extends Recipe {
  readonly from: { readonly image: string } | { readonly template: TemplateRef };
}

/** A pool's Pod as it is, or with a snapshot restored into it. */
type Origin = { readonly pool: string; readonly image?: string } | SandboxSnapshot;

export class BuildRun {
  readonly #namespace: string;

  constructor(
    readonly templates: Templates,
    readonly caller: Caller,
    readonly build: SandboxBuild,
    readonly log: BuildLog,
    readonly signal: AbortSignal,
  ) {
    this.#namespace = build.metadata.namespace;
  }

  /** Whether it fails or not, it leaves no sandbox. */
  async run(request: BuildRequest): Promise<SandboxSnapshot> {
    const base = await this.#baseOf(request);
    const steps = planSteps("spec" in base ? base.spec.sha256 : base, request);
    const cached = await this.#latestCached(steps);
    const done = cached
      ? steps.findIndex(({ cacheKey }) => cacheKey === cached.spec.cacheKey) + 1
      : 0;
    for (const step of steps.slice(0, done)) this.#announce(step, "CACHED ");
    if (cached && done === steps.length) return cached;

    const sandbox = await this.#claim(cached ?? base);
    try {
      return await this.#runSteps(sandbox, steps.slice(done));
    } finally {
      // If this fails too, the sandbox's deadline ends it.
      await this.templates.store.end(sandbox, ENDINGS.completed).catch(() => undefined);
    }
  }

  async #baseOf({ from }: BuildRequest): Promise<Origin> {
    const { templates, caller } = this;
    const { catalog } = templates.snapshots.sandboxes;
    const namespace = this.#namespace;
    if ("image" in from) {
      const choices = catalog
        .listPools(caller, namespace)
        .map((pool) => ({ pool, template: catalog.templateOf(pool) }));
      const { pool, image } = poolFor(from.image, choices);
      return { pool: pool.metadata.name, image };
    }
    const ref = { namespace, ...from.template };
    if (ref.namespace !== namespace)
      throw new SandboxError(
        "NOT_ALLOWED",
        "A template can be built only from one in its own namespace.",
      );
    const pool = catalog.pools.get(ref);
    if (pool && !pool.spec.preload)
      return {
        pool: ref.name,
        image: catalog.templateOf(pool)?.template.spec.containers[0]?.image,
      };
    return templates.snapshotOf(await templates.get(caller, ref), ref.tag);
  }

  async #latestCached(steps: readonly PlannedStep[]): Promise<SandboxSnapshot | undefined> {
    const { kube, cache } = this.templates.store;
    const kept = cache.snapshots
      .inNamespace(this.#namespace)
      .filter((it) => it.spec.cacheKey && cache.snapshots.isUsable(it))
      .sort((a, b) => b.spec.takenAt.localeCompare(a.spec.takenAt));
    for (const { cacheKey, mayBeCached } of steps.toReversed()) {
      const found = mayBeCached && kept.find(({ spec }) => spec.cacheKey === cacheKey);
      // The write also keeps the leader from deleting it on an older view.
      const renewed =
        found && (await cache.snapshots.update(kube, found, () => ({ expiresAt: this.#expiry() })));
      if (renewed) return renewed;
    }
    return undefined;
  }

  async #claim(origin: Origin): Promise<PlacedSandbox> {
    const { templates, caller, signal } = this;
    const terms = {
      access: "private",
      internet: true,
      building: true,
      options: { size: this.build.spec.size },
      metadata: { [BUILD_MARK]: this.build.metadata.name },
      lifetimeMs: durationMs(templates.limits.timeout),
    } as const;
    const { snapshots } = templates;
    return "spec" in origin
      ? snapshots.startFrom(caller, origin, terms, signal)
      : snapshots.sandboxes.create(
          caller,
          { ...terms, ...origin, namespace: this.#namespace, needsAgent: true },
          signal,
        );
  }

  async #runSteps(sandbox: PlacedSandbox, steps: readonly PlannedStep[]): Promise<SandboxSnapshot> {
    const {
      snapshots,
      store: { kube, clock, cache },
    } = this.templates;
    const { storage } = snapshots;
    await snapshots.sandboxes.agents.require(sandbox, "/build-step", this.signal);
    const save = async (cacheKey?: string) =>
      storage.seal(
        kube,
        await storage.upload(sandbox, {
          kube,
          signal: this.signal,
          purpose: "Build",
          cacheKey,
          expiresAt: this.#expiry(),
        }),
      );
    const last = steps.at(-1) as PlannedStep;
    let savedAt = clock.monotonic();
    for (const step of steps) {
      this.#announce(step, "");
      await this.#runStep(sandbox, step);
      if (step === last || clock.monotonic() - savedAt < WORTH_CACHING_MS) continue;
      await save(step.cacheKey);
      savedAt = clock.monotonic();
    }

    // Saved first, so that each sandbox's server meets the files that this trial meets.
    this.log.step = "finalize";
    const saved = await save();
    try {
      await this.#runStep(sandbox, { type: "TRY", args: [] });
    } catch (error) {
      await cache.snapshots.discard(kube, saved).catch(() => undefined);
      throw error;
    }
    return (
      (await cache.snapshots.update(kube, saved, () => ({ cacheKey: last.cacheKey }))) ?? saved
    );
  }

  async #runStep(
    sandbox: PlacedSandbox,
    { type, args, filesHash = "" }: BuildStep & { filesHash?: string | undefined },
  ): Promise<void> {
    const { files, snapshots } = this.templates;
    const archive = type === "COPY" ? await files.open(this.#namespace, filesHash) : undefined;
    await this.log.follow(
      snapshots.sandboxes.agents.build(sandbox, { type, args }, archive, this.signal),
    );
  }

  #announce({ label, type, args }: PlannedStep, prefix: string): void {
    this.log.step = label;
    const shown =
      type === "ENV" ? args.filter((_, i) => i % 2 === 0) : args.slice(0, type === "COPY" ? 2 : 1);
    if (type !== "ACCOUNT") this.log.add(`${prefix}[${label}] ${type} ${shown.join(" ")}`);
  }

  #expiry(): string {
    return instant(this.templates.store.clock.now() + CACHE_MS);
  }
}
