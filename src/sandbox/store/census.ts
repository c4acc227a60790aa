// A pool's Pods, sorted as they change, so that neither a claim nor a pass reads them all.

import type { Pod } from "../../kube/builtin.ts";
import { hasEnded } from "../../kube/pod-status.ts";
import { byAge } from "../../kube/resource.ts";
import { partitionPoint } from "../../lib/sorted.ts";
import { LABEL } from "./marks.ts";
import { isClaimable, isFrozen, phaseOf, poolRevisionOf } from "./pods.ts";

export class Census {
  /** As the pool's status has them. */
  readonly counts = {
    replicas: 0,
    idleReplicas: 0,
    unavailableIdleReplicas: 0,
    startingReplicas: 0,
    runningReplicas: 0,
    pausedReplicas: 0,
    stoppingReplicas: 0,
    failedReplicas: 0,
  };
  /** The claimable Pods of each revision, in the order of `byAge`. No list is empty. */
  readonly ready = new Map<string | undefined, Pod[]>();
  /** Those that are neither claimable nor running. */
  readonly unsettled = new Set<Pod>();
  /** Those with network rules of their own, by the rules' digest. */
  readonly withEgress = new Map<string, Set<Pod>>();

  constructor(pods: readonly Pod[] = []) {
    for (const pod of pods) this.add(pod);
  }

  add(pod: Pod): void {
    const count = this.#count(pod, 1);
    if (count === "idleReplicas") {
      const pods = this.ready.getOrInsert(poolRevisionOf(pod), []);
      pods.splice(placeOf(pod, pods), 0, pod);
    } else if (phaseOf(pod) !== "running") this.unsettled.add(pod);
    const rules = pod.metadata.labels?.[LABEL.egress];
    if (rules) this.withEgress.getOrInsert(rules, new Set()).add(pod);
  }

  /** The very object that was added. */
  remove(pod: Pod): void {
    if (this.#count(pod, -1) === "idleReplicas") {
      const pods = this.ready.get(poolRevisionOf(pod)) ?? [];
      pods.splice(placeOf(pod, pods), 1);
      if (pods.length === 0) this.ready.delete(poolRevisionOf(pod));
    }
    this.unsettled.delete(pod);
    const rules = pod.metadata.labels?.[LABEL.egress] ?? "";
    const alike = this.withEgress.get(rules);
    if (alike?.delete(pod) && alike.size === 0) this.withEgress.delete(rules);
  }

  #count(pod: Pod, change: number): keyof Census["counts"] {
    const count = countOf(pod);
    this.counts.replicas += change;
    this.counts[count] += change;
    return count;
  }
}

function placeOf(pod: Pod, sorted: readonly Pod[]): number {
  return partitionPoint(sorted, (other) => byAge(other, pod) < 0);
}

function countOf(pod: Pod): keyof Census["counts"] {
  if (hasEnded(pod) && !pod.metadata.deletionTimestamp) return "failedReplicas";
  switch (phaseOf(pod)) {
    case "idle":
      return isClaimable(pod) ? "idleReplicas" : "unavailableIdleReplicas";
    case "starting":
      return "startingReplicas";
    case "running":
      return isFrozen(pod) ? "pausedReplicas" : "runningReplicas";
    default:
      return "stoppingReplicas";
  }
}
