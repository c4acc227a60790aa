// The tasks of the thread pool. Each takes one whole snapshot, as plain data.

import { planCluster } from "./cluster/plan.ts";
import type { ClusterInput } from "./cluster/step.ts";
import { type Member, type Observation, readObservation } from "./servers/member.ts";

export function analyseMembers(observations: readonly Observation[]): Member[] {
  return observations.map(readObservation);
}

export function analyseCluster(task: {
  observations: readonly Observation[];
  input: ClusterInput;
}) {
  const members = analyseMembers(task.observations);
  const plan = planCluster(members, task.input);
  // Every node's view of every other is large, and only the plan needs it.
  for (const { server } of members) if (server?.cluster) server.cluster.peers = [];
  return { members, plan };
}
