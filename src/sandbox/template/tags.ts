// Which build a tag means.

import type { SandboxBuild } from "./kind.ts";

export const DEFAULT_TAG = "default";

export interface Tag {
  readonly name: string;
  readonly at: string;
  readonly build: SandboxBuild;
}

/** Each tag of one template's builds, with the build that got it last. Newest first. */
export function currentTags(builds: readonly SandboxBuild[]): Tag[] {
  const rank = ({ at, build }: Tag) => at + build.metadata.name;
  const all = builds.flatMap((build) => build.spec.tags.map((tag) => ({ ...tag, build })));
  const latest = new Map<string, Tag>();
  for (const tag of all.sort((a, b) => (rank(a) < rank(b) ? 1 : -1)))
    latest.getOrInsert(tag.name, tag);
  return [...latest.values()];
}

/** What users are shown: a build has its tags from its start, and loses them if it fails. */
export function shownTags(builds: readonly SandboxBuild[]): Tag[] {
  return currentTags(builds.filter(({ spec }) => spec.state !== "error"));
}

/** A rebuild that is under way, or has failed, leaves the earlier build in use. */
export function usableTags(builds: readonly SandboxBuild[]): Tag[] {
  return currentTags(builds.filter(({ spec }) => spec.state === "ready"));
}

/** `tag` may be a build's id. */
export function usableBuild(
  builds: readonly SandboxBuild[],
  tag = DEFAULT_TAG,
): SandboxBuild | undefined {
  const byId = builds.find(({ metadata, spec }) => metadata.name === tag && spec.state === "ready");
  return byId ?? usableTags(builds).find(({ name }) => name === tag)?.build;
}

/** The build that a pool's `spec.preload` means, among its namespace's. */
export function preloadedBuild(
  builds: readonly SandboxBuild[],
  preload: string,
): SandboxBuild | undefined {
  const [name, tag] = preload.split(":");
  return usableBuild(
    builds.filter(({ spec }) => spec.template === name),
    tag,
  );
}
