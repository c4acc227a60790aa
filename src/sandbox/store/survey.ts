// For `davit status`: how many sandboxes run, and which claims nobody can serve.

import { Pods, Secrets } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { keyOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import type { Config } from "../../runtime/config/schema.ts";
import type { Survey } from "../../runtime/part.ts";
import type { ClaimFault } from "./cache.ts";
import { LABEL, SIGNING_SECRET } from "./marks.ts";
import { isClaimed, readRecord } from "./record.ts";
import { Signer } from "./signer.ts";
import { signingKeysIn } from "./signing-keys.ts";

const ADVICE: Record<ClaimFault, string> = {
  UnreadableClaim:
    "Its record was written by a newer davit, or edited. The Pod is kept: upgrade davit, or delete the Pod.",
  UnverifiedClaim: `It is not signed with a key in the Secret ${SIGNING_SECRET}. Restore that key, or delete the Pod.`,
};

export async function surveySandboxes(
  kube: KubeClient,
  config: Config,
  namespace: string | undefined,
): Promise<Survey> {
  const pods = await kube.list(Pods, { namespace, labelSelector: LABEL.id, metadataOnly: true });
  // A team may read its own Pods and not the key.
  const keys = await kube
    .get(Secrets, { namespace: config.namespace, name: SIGNING_SECRET })
    .then(signingKeysIn, (error: unknown) =>
      hasStatus(error, 403) ? undefined : Promise.reject(error),
    );
  const signer = keys?.size ? new Signer(keys) : undefined;
  const problems = pods
    .filter((pod) => isClaimed(pod) && !pod.metadata.deletionTimestamp)
    .flatMap((pod) => {
      const stored = readRecord(pod);
      if (stored && (!keys || signer?.verify(stored.identity, stored.mac))) return [];
      const reason = stored ? "UnverifiedClaim" : "UnreadableClaim";
      return { kind: Pods.kind, object: keyOf(pod.metadata), reason, message: ADVICE[reason] };
    });
  const running = pods.filter(({ metadata }) => metadata.labels?.[LABEL.phase] === "running");
  const frozen = running.filter(({ metadata }) => metadata.labels?.[LABEL.paused]).length;
  const summary = `sandboxes running: ${running.length - frozen}${frozen > 0 ? `, frozen: ${frozen}` : ""}`;
  return { summary, problems };
}
