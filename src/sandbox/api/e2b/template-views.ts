// Templates and builds, as E2B's API shows them.

import { ENVD_VERSION } from "../../../agent/contract.ts";
import type { Size } from "../../model/sandbox.ts";
import type { SandboxBuild } from "../../template/kind.ts";
import type { StoredLog } from "../../template/log.ts";
import { shownTags, usableBuild } from "../../template/tags.ts";
import { templateIdOf } from "../../template/templates.ts";
import { sizesOf } from "./views.ts";

/** The size of a build's sandboxes. */
type SizeOf = (build: SandboxBuild) => Size;

export function namesOf(build: SandboxBuild) {
  const { metadata, spec } = build;
  return {
    templateID: templateIdOf(build),
    public: false,
    aliases: [spec.template],
    names: [`${metadata.namespace}/${spec.template}`],
  };
}

export function buildOf(build: SandboxBuild, siblings: readonly SandboxBuild[], sizeOf: SizeOf) {
  const { state, createdAt, finishedAt } = build.spec;
  return {
    ...sizesOf(sizeOf(build)),
    buildID: build.metadata.name,
    status: state,
    createdAt,
    updatedAt: finishedAt ?? createdAt,
    finishedAt,
    envdVersion: ENVD_VERSION,
    tags: shownTags(siblings).flatMap((tag) => (tag.build === build ? [tag.name] : [])),
  };
}

/** `builds` is newest first, and not empty. davit does not count a template's sandboxes. */
export function summaryOf(builds: readonly SandboxBuild[], sizeOf: SizeOf) {
  const newest = builds[0] as SandboxBuild;
  const { tags: _, status, ...shown } = buildOf(usableBuild(builds) ?? newest, builds, sizeOf);
  return {
    ...shown,
    ...namesOf(newest),
    buildStatus: status,
    createdAt: (builds.at(-1) ?? newest).spec.createdAt,
    updatedAt: newest.spec.finishedAt ?? newest.spec.createdAt,
    buildCount: builds.length,
    isDefault: false,
    ...{ createdBy: null, lastSpawnedAt: null, spawnCount: 0 },
  };
}

export function templateOf(builds: readonly SandboxBuild[], sizeOf: SizeOf) {
  const usable = usableBuild(builds);
  return { ...summaryOf(builds, sizeOf), defaultBuild: usable && buildOf(usable, builds, sizeOf) };
}

export function progressOf(
  build: SandboxBuild,
  { entries, failure }: StoredLog,
  offset: number,
  limit: number,
) {
  const { state, failedStep, problem } = build.spec;
  return {
    templateID: templateIdOf(build),
    buildID: build.metadata.name,
    status: state,
    logs: [],
    logEntries: entries.slice(offset, offset + limit),
    reason: state === "error" ? { message: failure ?? problem, step: failedStep } : undefined,
  };
}
