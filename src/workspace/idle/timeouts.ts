// The leader's work: stopping the workspaces that nobody has used for their `idleTimeout`.
//
// Use is known only to the replicas that carried it, in memory. So when a workspace is due, every
// replica is asked, and one that is silent or does not know it keeps it running. What a replica
// knew is lost when it leaves, so that starts every clock again, as a new term does.

import { z } from "zod";
import { type EndpointSlice, EndpointSlices } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { hasStatus } from "../../kube/transport.ts";
import { formatAddress } from "../../lib/address.ts";
import { durationMs } from "../../lib/duration.ts";
import { messageOf } from "../../lib/errors.ts";
import { IDLE_PATH, type IdleReport } from "../../router/login/protocol.ts";
import { idleTokenOf } from "../../router/login/seal.ts";
import { healthOf, timestamp } from "../../runtime/controller/conditions.ts";
import type { Leader } from "../../runtime/part.ts";
import { type Workspace, WorkspaceDeployments } from "../kinds.ts";
import { LoginKey } from "../login/key.ts";
import { ASLEEP_ANNOTATION, isAsleep, ROUTER_SERVICE, SERVICE_NAME_LABEL } from "../login/marks.ts";

const TICK_MS = 1000;
const ASK_TIMEOUT_MS = 5000;

const idleReport = z.record(z.string(), z.number());

export class IdleTimeouts {
  /** By UID, the last time at which a workspace was or may have been in use. Monotonic. */
  #usedAt = new Map<string, number>();
  #sources: { replicas: Informer<EndpointSlice>; key: LoginKey } | undefined;
  #problem: string | undefined;

  constructor(
    readonly leader: Leader,
    readonly workspaces: Informer<Workspace>,
  ) {
    leader.clock.every(TICK_MS, leader.signal, () => this.#tick());
  }

  async #tick(): Promise<void> {
    const now = this.leader.clock.monotonic();
    // A clock runs only while its workspace is ready, so a slow start does not count.
    const running = this.workspaces.list().filter(canFallIdle);
    this.#usedAt = new Map(
      running.map(({ metadata: { uid } }) => [uid, this.#usedAt.get(uid) ?? now]),
    );
    if (running.length === 0) return;
    const sources = this.#watch();
    const due = running.filter((it) => this.#isDue(it, now));
    if (due.length === 0) return;
    try {
      const reports = await askAll(sources.replicas, sources.key.value);
      this.#problem = undefined;
      for (const { metadata } of due) {
        const idleMs = Math.min(...reports.map((report) => report[metadata.uid] ?? 0));
        const known = this.#usedAt.get(metadata.uid);
        // Counted from after the answers, so that the time they took errs towards use.
        const reported = this.leader.clock.monotonic() - idleMs;
        if (known !== undefined) this.#usedAt.set(metadata.uid, Math.max(known, reported));
      }
    } catch (error) {
      return this.#report(due, messageOf(error));
    }
    await Promise.all(due.filter((it) => this.#isDue(it, now)).map((it) => this.#stop(it)));
  }

  #isDue({ metadata, status }: Workspace, now: number): boolean {
    const usedAt = this.#usedAt.get(metadata.uid);
    return usedAt !== undefined && now - usedAt >= durationMs(status?.idleTimeout ?? "");
  }

  #watch() {
    if (this.#sources) return this.#sources;
    const { leader } = this;
    const replicas = leader.watch(EndpointSlices, {
      namespace: leader.config.namespace,
      labelSelector: `${SERVICE_NAME_LABEL}=${ROUTER_SERVICE.name}`,
    });
    replicas.subscribe((next, previous) => {
      const remaining = addressesIn(next);
      if (addressesIn(previous).some((it) => !remaining.includes(it))) this.#usedAt.clear();
    }, leader.signal);
    this.#sources = { replicas, key: new LoginKey(leader) };
    return this.#sources;
  }

  #report(due: readonly Workspace[], problem: string): void {
    if (problem === this.#problem || this.leader.signal.aborted) return;
    this.#problem = problem;
    this.leader.log.warn({ problem }, "Idle workspaces are not being stopped");
    for (const workspace of due)
      this.leader.events.warning(workspace, "UseUnknown", `It is not stopped, as ${problem}.`);
  }

  /** Fails if the workspace has changed since it was judged. The next tick judges it again. */
  async #stop({ metadata }: Workspace): Promise<void> {
    const { kube, clock, log, signal } = this.leader;
    const annotations = { [ASLEEP_ANNOTATION]: timestamp(clock.now()) };
    const patch = { metadata: { resourceVersion: metadata.resourceVersion, annotations } };
    try {
      this.workspaces.absorb(await kube.patch(WorkspaceDeployments, metadata, patch));
      this.#usedAt.delete(metadata.uid);
    } catch (err) {
      if (!hasStatus(err, 404, 409) && !signal.aborted)
        log.warn({ err, object: metadata.name }, "Cannot stop an idle workspace");
    }
  }
}

function canFallIdle(workspace: Workspace): boolean {
  const { metadata, status } = workspace;
  if (!status?.idleTimeout || isAsleep(workspace) || metadata.deletionTimestamp) return false;
  const isCurrent = status.observedGeneration === metadata.generation;
  return isCurrent && healthOf(status.conditions)?.state === "ready";
}

/** Ready or not: a replica that is draining may still carry a connection. */
function addressesIn(slice: EndpointSlice | undefined): string[] {
  const port = slice?.ports?.[0]?.port;
  if (!port) return [];
  return (slice.endpoints ?? []).flatMap(({ addresses }) =>
    addresses.map((host) => formatAddress({ host, port })),
  );
}

async function askAll(replicas: Informer<EndpointSlice>, key: string | undefined) {
  const addresses = replicas.list().flatMap(addressesIn);
  if (replicas.problem || addresses.length === 0)
    throw new Error(`the replicas behind the Service ${ROUTER_SERVICE.name} are not known`);
  if (!key) throw new Error("the login key has not been read");
  return Promise.all(addresses.map((address) => ask(address, key)));
}

async function ask(address: string, key: string): Promise<IdleReport> {
  try {
    const reply = await fetch(`http://${address}${IDLE_PATH}`, {
      headers: { authorization: `Bearer ${idleTokenOf(key)}` },
      signal: AbortSignal.timeout(ASK_TIMEOUT_MS),
      proxy: false,
    });
    return idleReport.parse(await reply.json());
  } catch (cause) {
    throw new Error(`the replica at ${address} does not say what is in use`, { cause });
  }
}
