// Fails the builds that nobody runs any more, and deletes those that no tag means.

import { keyOf } from "../../kube/resource.ts";
import { instant } from "../../lib/clock.ts";
import { ready, reconciling, stalled } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import { type Outcome, reconcileKind } from "../../runtime/controller/reconciler.ts";
import type { Leader } from "../../runtime/part.ts";
import { ENDINGS } from "../model/sandbox.ts";
import type { Services } from "../services.ts";
import { Heartbeats } from "../snapshot/heartbeats.ts";
import { BUILD_MARK } from "./build.ts";
import { HEARTBEAT_MS, INTERRUPTED } from "./builder.ts";
import { type SandboxBuild, SandboxBuilds, TEMPLATE_LABEL } from "./kind.ts";
import { usableTags } from "./tags.ts";
import { templateIdOf } from "./templates.ts";

const ABANDONED_MS = 6 * HEARTBEAT_MS;
const HOUR_MS = 3_600_000;
/** Clients name a build by its id for a while, whatever has become of its tags. */
const UNTAGGED_KEPT_MS = 7 * 24 * HOUR_MS;
const FAILED_KEPT_MS = 24 * HOUR_MS;

export function runBuilds(leader: Leader, { store }: Services): void {
  const { clock } = leader;
  const heartbeats = new Heartbeats(clock);

  async function watchOver(build: SandboxBuild, { kube }: Pass): Promise<Outcome<SandboxBuild>> {
    const { metadata, spec, status } = build;
    const silenceMs = heartbeats.silenceMs(keyOf(metadata), spec.state + status?.aliveAt);
    const isWaiting = spec.state === "waiting";
    const leftMs = (isWaiting ? HOUR_MS : ABANDONED_MS) - silenceMs;
    if (leftMs > 0) {
      const health = isWaiting
        ? reconciling("Waiting", "Its steps have not been sent.")
        : reconciling("Building", "Its steps are running.");
      return { health, requeueAfterMs: leftMs };
    }
    const problem = isWaiting ? "Its steps were not sent within an hour." : INTERRUPTED;
    await kube.patch(SandboxBuilds, metadata, {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: { state: "error", problem, finishedAt: instant(clock.now()) },
    });
    return { health: stalled("Failed", problem) };
  }

  async function endSandboxesOf({ metadata: { namespace, name } }: SandboxBuild, { kube }: Pass) {
    for (const it of store.cache.list())
      if (it.namespace === namespace && it.metadata[BUILD_MARK] === name && !it.ending)
        await store.using(kube).end(it, ENDINGS.canceled);
  }

  async function reconcile(build: SandboxBuild, pass: Pass): Promise<Outcome<SandboxBuild>> {
    const { kube } = pass;
    const {
      metadata: { namespace, name },
      spec,
    } = build;
    if (spec.state === "waiting" || spec.state === "building") return watchOver(build, pass);
    const isReady = spec.state === "ready";
    if (spec.problem === INTERRUPTED) await endSandboxesOf(build, pass);

    const health = isReady
      ? ready("Sandboxes can start from it.")
      : stalled("Failed", spec.problem ?? "It failed.");
    const leftMs =
      Date.parse(spec.finishedAt ?? "") +
      (isReady ? UNTAGGED_KEPT_MS : FAILED_KEPT_MS) -
      clock.now();
    if (!(leftMs <= 0)) return { health, requeueAfterMs: leftMs || undefined };
    const siblings = await kube.list(SandboxBuilds, {
      namespace,
      labelSelector: `${TEMPLATE_LABEL}=${templateIdOf(build)}`,
    });
    const isListed = siblings.some(({ metadata }) => metadata.name === name);
    if (isListed && !usableTags(siblings).some((tag) => tag.build.metadata.name === name))
      await kube.delete(SandboxBuilds, build, { ifUnchanged: true });
    return { health, requeueAfterMs: 24 * HOUR_MS };
  }

  reconcileKind(leader, SandboxBuilds, {
    needs: [store.cache.pods],
    reconcile,
    forget: heartbeats.forget,
  });
}
