// The one write that makes a Pod a sandbox, and what follows when its reply is lost.

import { type Pod, Pods } from "../../kube/builtin.ts";
import { ApiError, hasStatus } from "../../kube/transport.ts";
import { backoffMs, sleep } from "../../lib/backoff.ts";
import { LABEL } from "../marks.ts";
import type { PodChange } from "../pod-changes.ts";
import type { PodWriter } from "../pod-writer.ts";

/**
 * Resolves with the claimed Pod, or undefined if it went to somebody else. It rejects only when the
 * write surely had no effect, or the process ends. While the outcome is unknown it keeps to this
 * Pod: trying another could leave two held.
 */
export async function writeClaim(
  writer: PodWriter,
  pod: Pod,
  change: PodChange,
): Promise<Pod | undefined> {
  const { signal } = writer.kube.scope;
  let mayHaveWritten = false;
  for (let failures = 0; ; failures++) {
    try {
      // The same condition each time, so of all these writes at most one takes effect.
      return await writer.write(pod, change).catch(async (error) => {
        if (!hasStatus(error, 404, 409)) throw error;
        const live = mayHaveWritten ? await writer.kube.get(Pods, pod.metadata) : undefined;
        if (!live || live.metadata.labels?.[LABEL.id] !== change.labels?.[LABEL.id])
          return undefined;
        writer.registry.pods.absorb(live);
        return live;
      });
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof ApiError && error.status < 500 && !mayHaveWritten) throw error;
      mayHaveWritten = true;
      await sleep(backoffMs(failures, 20, 2000), signal);
    }
  }
}
