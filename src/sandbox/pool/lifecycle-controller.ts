// Takes each claimed Pod to its end: deadlines, failures, and deletion or recycling.
import { Pods } from "../../kube/builtin.ts";
import { keyOf } from "../../kube/resource.ts";
import { Controller, type Pass, type Requeue } from "../../runtime/controller/controller.ts";
import type { Leader } from "../../runtime/part.ts";
import { agentMetrics, resetAgent } from "../agent-client.ts";
import type { SandboxPool } from "../kinds.ts";
import { LABEL } from "../marks.ts";
import { idleChange } from "../pod-changes.ts";
import { poolKeys } from "../registry.ts";
import { type Sandbox, sandboxOf } from "../sandbox.ts";
import type { Services } from "../services.ts";
import { type LifecycleStep, nextStep, startFailure } from "./lifecycle-plan.ts";

export function runLifecycles(leader: Leader, { registry, pools, keys, writer }: Services): void {
  const checkedAgents = new Set<string>();

  async function reconcile(key: string, pass: Pass): Promise<Requeue | undefined> {
    const pod = registry.pods.get(key);
    const sandbox = pod && sandboxOf(pod);
    const pool = pod && pools.get(poolKeys(pod)[0] ?? "");
    if (!sandbox || !pool || (pool.spec.paused && !pool.metadata.deletionTimestamp))
      return undefined;
    const now = Date.now();
    const recyclesInPlace = pool.spec.recycle === "InPlace" && !pool.metadata.deletionTimestamp;
    const step = nextStep(sandbox, {
      now,
      recyclesInPlace,
      isAgentChecked: checkedAgents.has(sandbox.id),
    });
    if (step.kind === "wait") return { requeueAfterMs: step.until && step.until - now };
    await take(step, sandbox, pool, pass);
    return step.kind === "checkAgent" ? { requeueAfterMs: 0 } : undefined;
  }

  async function take(
    step: Exclude<LifecycleStep, { kind: "wait" }>,
    sandbox: Sandbox,
    pool: SandboxPool,
    pass: Pass,
  ): Promise<unknown> {
    const { id, pod } = sandbox;
    const write = writer.using(pass.kube);
    const remove = () => pass.kube.delete(Pods, pod, { ifUnchanged: true });
    const token = registry.get(id)?.token;
    switch (step.kind) {
      case "release": {
        const { status, reason, message } = step.ending;
        await write.releaseIfUnchanged(sandbox, step.ending);
        if (status === "Failed")
          leader.events.warning(
            pool,
            reason,
            `The sandbox in the Pod ${pod.metadata.name} ended. ${message}`,
          );
        return undefined;
      }
      case "checkAgent": {
        // Only the agent's own word that it has no such sandbox ends it. Silence proves nothing.
        const isUnknown =
          token &&
          (await agentMetrics(pod, token, pass.signal).then(
            (found) => !found,
            () => false,
          ));
        return isUnknown
          ? write.releaseIfUnchanged(sandbox, startFailure(sandbox))
          : checkedAgents.add(id);
      }
      case "delete":
        return remove();
      case "swapBack":
        return write.write(pod, step.change);
      case "makeIdle": {
        const reset = async () =>
          !!token && !!keys.signer && resetAgent(pod, keys.signer, token, pass.signal);
        leader.assertLeading();
        if (step.resetAgent && !(await reset().catch(() => false))) return remove();
        return write.write(pod, idleChange(sandbox));
      }
    }
  }

  const controller = new Controller(
    leader,
    { name: "sandbox", workers: 16, needs: [registry.pods, pools, keys.secrets] },
    reconcile,
  );
  registry.pods.subscribe((next, previous) => {
    const [before, after] = [
      previous?.metadata.labels?.[LABEL.id],
      next?.metadata.labels?.[LABEL.id],
    ];
    if (before && before !== after) checkedAgents.delete(before);
    if (next && after) controller.enqueue(keyOf(next.metadata));
  }, leader.signal);
  pools.subscribe((next, previous) => {
    if (!next || next.metadata.generation === previous?.metadata.generation) return;
    for (const pod of registry.podsOf(keyOf(next.metadata)))
      controller.enqueue(keyOf(pod.metadata));
  }, leader.signal);
}
