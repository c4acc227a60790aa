// The writes of `davit stack up`.
import type { KubeClient } from "../../kube/client.ts";
import { UserError } from "../../lib/errors.ts";
import { isOwnedBy, MANAGED } from "../../runtime/ownership/marks.ts";
import { createValues, pinValues, pruneValues } from "../../stack/compose/secret.ts";
import { type Stack, Stacks } from "../../stack/kind.ts";
import { endOf, Jobs } from "../../workloads/jobs.ts";
import { getStack, type LoadedStack, type StackDraft } from "./source.ts";

const SEEN_WITHIN_MS = 10_000;

export async function applyStack(kube: KubeClient, { draft, hidden }: LoadedStack): Promise<Stack> {
  const live = await getStack(kube, draft.metadata);
  if (live?.metadata.deletionTimestamp)
    throw new UserError(
      `the stack ${live.metadata.name} is being deleted; try again once it is gone`,
    );
  const { spec, missing } = hidden
    ? await pinValues(kube, draft.spec, hidden, live)
    : { spec: draft.spec };
  if (!live) {
    // The Secret needs its owner's UID, and the workloads wait for it.
    const created = await kube.create(Stacks, { ...draft, spec });
    if (missing) await createValues(kube, missing, created);
    return created;
  }
  if (missing) await createValues(kube, missing, live);
  const stack = await replaceSpec(kube, live, { ...draft, spec });
  if (hidden) await pruneValues(kube, live, stack);
  if (stack.metadata.generation !== live.metadata.generation) await untilSeen(kube, stack);
  await retryJobs(kube, stack);
  return stack;
}

/** The whole spec is replaced: an apply would keep the workloads that kubectl once wrote. */
function replaceSpec(kube: KubeClient, live: Stack, draft: StackDraft): Promise<Stack> {
  return kube.patch(Stacks, live.metadata, [
    { op: "test", path: "/metadata/uid", value: live.metadata.uid },
    { op: "replace", path: "/spec", value: draft.spec },
    ...(["labels", "annotations"] as const).flatMap((field) =>
      draft.metadata[field]
        ? {
            op: "add",
            path: `/metadata/${field}`,
            value: { ...live.metadata[field], ...draft.metadata[field] },
          }
        : [],
    ),
  ]);
}

/** Until the controller has the new spec, it would answer a deleted Job by running the old one. */
async function untilSeen(kube: KubeClient, { metadata, status }: Stack): Promise<void> {
  if (!status?.workloads?.some(({ reason }) => reason === "JobFailed")) return;
  for (const deadline = Date.now() + SEEN_WITHIN_MS; Date.now() < deadline; await Bun.sleep(100)) {
    const seen = (await getStack(kube, metadata))?.status?.observedGeneration ?? 0;
    if (seen >= (metadata.generation ?? 0)) return;
  }
}

/** A failed Job is the record that keeps it from running again. */
export async function retryJobs(kube: KubeClient, stack: Stack): Promise<void> {
  if (!Object.values(stack.spec.workloads).some(({ job }) => job)) return;
  const jobs = await kube.list(Jobs, {
    namespace: stack.metadata.namespace,
    labelSelector: MANAGED,
  });
  for (const job of jobs)
    if (isOwnedBy(job, stack) && endOf(job) === "Failed") await kube.delete(Jobs, job);
}
