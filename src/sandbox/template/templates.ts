// What users can do with templates, but for running a build. A template is the builds of one name.
//
// Every call reads the API server, so a client may be sent to any replica.

import type { Caller } from "../../http/keys/key-store.ts";
import { hasStatus } from "../../kube/transport.ts";
import { instant } from "../../lib/clock.ts";
import { hashOf } from "../../lib/digest.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";
import type { SandboxSnapshot } from "../kinds.ts";
import { SandboxError } from "../model/errors.ts";
import type { PlacedSandbox, WantedSize } from "../model/sandbox.ts";
import { namespaceFor } from "../service/catalog.ts";
import type { CreateRequest } from "../service/sandboxes.ts";
import type { SandboxSettings } from "../settings.ts";
import type { Snapshots } from "../snapshot/snapshots.ts";
import type { SandboxStore } from "../store/store.ts";
import { BuildFiles } from "./files.ts";
import { type SandboxBuild, SandboxBuilds, TEMPLATE_LABEL } from "./kind.ts";
import { DEFAULT_TAG, preloadedBuild, usableBuild } from "./tags.ts";

const MAX_CONFLICTS = 20;
const MAX_TAGS = 256;

export interface TemplateRef {
  /** Its name or its id. */
  readonly name: string;
  readonly namespace?: string | undefined;
  readonly tag?: string | undefined;
}

type BuildSpec = SandboxBuild["spec"];

/** It holds the namespace, because the admin key names a template by its id alone. */
export function templateIdOf({
  metadata,
  spec,
}: Pick<SandboxBuild, "spec"> & { metadata: { namespace: string } }): string {
  return idOf(metadata.namespace, spec.template);
}

function idOf(namespace: string, name: string): string {
  return `t${hashOf([namespace, name], 19)}`;
}

export class Templates {
  readonly files: BuildFiles;
  readonly store: SandboxStore;

  constructor(
    readonly snapshots: Snapshots,
    readonly limits: SandboxSettings["builds"],
  ) {
    this.store = snapshots.sandboxes.store;
    this.files = new BuildFiles(snapshots.storage, limits);
  }

  /** Makes a build that waits for its steps. */
  async declare(
    caller: Caller,
    ref: TemplateRef,
    moreTags: readonly string[],
    size: WantedSize | undefined,
  ): Promise<SandboxBuild> {
    const { kube, clock } = this.store;
    const namespace = namespaceFor(caller, ref.namespace) ?? "default";
    this.files.prefixOf(namespace);
    if (this.snapshots.sandboxes.catalog.pools.get({ namespace, name: ref.name }))
      throw new SandboxError(
        "CONFLICT",
        `A SandboxPool is called ${ref.name}. Give the template another name.`,
      );
    const { maxPerNamespace } = this.limits;
    if (
      (await kube.list(SandboxBuilds, { namespace, metadataOnly: true })).length >= maxPerNamespace
    )
      throw new SandboxError(
        "BUILD_LIMIT",
        `The namespace's builds are at the limit of ${maxPerNamespace} (sandbox.builds.maxPerNamespace). Delete a template.`,
      );
    const at = instant(clock.now());
    const asked = [...new Set([ref.tag ?? [], moreTags].flat())];
    const tags = (asked.length > 0 ? asked : [DEFAULT_TAG]).map((name) => ({ name, at }));
    return kube.create(SandboxBuilds, {
      metadata: {
        namespace,
        name: crypto.randomUUID(),
        labels: { [TEMPLATE_LABEL]: idOf(namespace, ref.name) },
      },
      spec: { template: ref.name, tags, size, state: "waiting", createdAt: at },
    });
  }

  /** The builds of each template, newest first. */
  async list(caller: Caller): Promise<SandboxBuild[][]> {
    const builds = await this.store.kube.list(SandboxBuilds, {
      namespace: namespaceFor(caller, undefined),
    });
    return [...Map.groupBy(newestFirst(builds), templateIdOf).values()];
  }

  /** Newest first. Empty if there is no such template. */
  async buildsOf(caller: Caller, { name, namespace: asked }: TemplateRef): Promise<SandboxBuild[]> {
    const namespace = namespaceFor(caller, asked);
    if (!dnsLabel.optional().safeParse(namespace).success) return [];
    const id = /^t[0-9a-f]{19}$/.test(name) ? name : idOf(namespace ?? "default", name);
    const labelSelector = `${TEMPLATE_LABEL}=${id}`;
    return newestFirst(await this.store.kube.list(SandboxBuilds, { namespace, labelSelector }));
  }

  async get(caller: Caller, ref: TemplateRef): Promise<[SandboxBuild, ...SandboxBuild[]]> {
    const [newest, ...others] = await this.buildsOf(caller, ref);
    if (newest) return [newest, ...others];
    throw new SandboxError(
      "TEMPLATE_NOT_FOUND",
      `The template "${ref.name.slice(0, 128)}" was not found.`,
    );
  }

  async build(caller: Caller, ref: TemplateRef, id: string): Promise<SandboxBuild> {
    const build = (await this.get(caller, ref)).find(({ metadata }) => metadata.name === id);
    if (build) return build;
    throw new SandboxError("BUILD_NOT_FOUND", `The template has no build "${id.slice(0, 64)}".`);
  }

  /** In a pool that preloads this build, if there is one and it suits, or else by a restore. */
  async start(
    caller: Caller,
    builds: readonly SandboxBuild[],
    tag: string | undefined,
    request: CreateRequest,
    signal: AbortSignal,
  ): Promise<PlacedSandbox> {
    const { sandboxes } = this.snapshots;
    const { metadata, spec } = requireUsable(builds, tag);
    const options = { ...request.options, template: spec.template, size: spec.size };
    const pool = sandboxes.catalog
      .listPools(caller, metadata.namespace)
      .find(
        ({ metadata: { deletionTimestamp }, spec: { preload, suspend, paused } }) =>
          preload &&
          !(deletionTimestamp || suspend || paused || options.volumes) &&
          preloadedBuild(builds, preload)?.spec.snapshot === spec.snapshot,
      );
    const terms = { ...request, options, namespace: metadata.namespace };
    if (!pool)
      return this.snapshots.startFrom(caller, await this.snapshotOf(builds, tag), terms, signal);
    const where = { pool: pool.metadata.name, preload: spec.snapshot };
    return sandboxes.create(caller, { ...terms, ...where }, signal);
  }

  /** What a sandbox of one of these builds starts from. */
  async snapshotOf(
    builds: readonly SandboxBuild[],
    tag: string | undefined,
  ): Promise<SandboxSnapshot> {
    const { kube, cache } = this.store;
    const { metadata, spec } = requireUsable(builds, tag);
    const ref = { namespace: metadata.namespace, name: spec.snapshot ?? "" };
    const snapshot = await cache.snapshots.informer.getOrFetch(kube, ref);
    // Another replica may have sealed it a moment ago.
    if (snapshot && !snapshot.spec.sha256) await cache.snapshots.refresh(kube, ref.namespace);
    const current = cache.snapshots.informer.get(ref);
    if (current?.spec.purpose === "Build" && cache.snapshots.isUsable(current)) return current;
    throw new SandboxError(
      "TEMPLATE_NOT_FOUND",
      `The files of the template ${spec.template} have been deleted. Build it again.`,
    );
  }

  async assignTags(
    caller: Caller,
    target: TemplateRef,
    names: readonly string[],
  ): Promise<SandboxBuild> {
    const build = requireUsable(await this.get(caller, target), target.tag);
    const at = instant(this.store.clock.now());
    await this.change(build, ({ tags: old }) => {
      const tags = [
        ...old.filter(({ name }) => !names.includes(name)),
        ...names.map((name) => ({ name, at })),
      ];
      if (tags.length > MAX_TAGS)
        throw new SandboxError("BUILD_LIMIT", `A build can have at most ${MAX_TAGS} tags.`);
      return { tags };
    });
    return build;
  }

  async removeTags(caller: Caller, ref: TemplateRef, names: readonly string[]): Promise<void> {
    // From the oldest, so that a tag never falls back to an earlier build.
    for (const build of (await this.get(caller, ref)).reverse())
      await this.change(build, ({ tags }) => {
        const kept = tags.filter(({ name }) => !names.includes(name));
        return kept.length < tags.length ? { tags: kept } : undefined;
      });
  }

  /** A build that is under way stops. Sandboxes of the template run on. */
  async delete(builds: readonly SandboxBuild[]): Promise<void> {
    const { kube, cache } = this.store;
    const namespace = builds[0]?.metadata.namespace ?? "";
    for (const build of builds.toReversed()) await kube.delete(SandboxBuilds, build);
    const named = (all: readonly SandboxBuild[]) => new Set(all.map(({ spec }) => spec.snapshot));
    // Read before the builds are: one that takes a snapshot from the cache changes it first.
    const snapshots = cache.snapshots.inNamespace(namespace);
    const unused = named(builds).difference(named(await kube.list(SandboxBuilds, { namespace })));
    for (const it of snapshots)
      if (unused.has(it.metadata.name) && it.spec.purpose === "Build")
        await cache.snapshots.discard(kube, it, true).catch(() => undefined);
  }

  /** Decides again after a conflict. False if the build is gone, or `decide` changes nothing. */
  async change(
    build: SandboxBuild,
    decide: (spec: BuildSpec) => Partial<BuildSpec> | undefined,
  ): Promise<boolean> {
    const { kube } = this.store;
    for (let conflicts = 0; ; conflicts++) {
      const current = await kube.get(SandboxBuilds, build.metadata);
      const spec = current && decide(current.spec);
      if (!spec) return false;
      try {
        const { resourceVersion } = current.metadata;
        await kube.patch(SandboxBuilds, build.metadata, { metadata: { resourceVersion }, spec });
        return true;
      } catch (error) {
        if (!hasStatus(error, 404, 409) || conflicts >= MAX_CONFLICTS) throw error;
      }
    }
  }
}

function requireUsable(builds: readonly SandboxBuild[], tag = DEFAULT_TAG): SandboxBuild {
  const build = usableBuild(builds, tag);
  if (build) return build;
  const { template = "" } = builds[0]?.spec ?? {};
  const { state } =
    builds.find(
      ({ metadata, spec }) => metadata.name === tag || spec.tags.some(({ name }) => name === tag),
    )?.spec ?? {};
  const why = !state
    ? ""
    : state === "error"
      ? " Its build has failed."
      : " Its build is not over yet.";
  throw new SandboxError(
    "TEMPLATE_NOT_FOUND",
    `The template ${template}:${tag.slice(0, 128)} was not found.${why}`,
  );
}

function newestFirst(builds: readonly SandboxBuild[]): SandboxBuild[] {
  return builds.toSorted((a, b) => b.spec.createdAt.localeCompare(a.spec.createdAt));
}
