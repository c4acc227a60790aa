// One pass over a ValkeySentinel.

import { isIP } from "node:net";
import { formatAddress } from "../../lib/address.ts";
import { hashOf } from "../../lib/digest.ts";
import { messageOf } from "../../lib/errors.ts";
import { resting } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import type { Outcome } from "../../runtime/controller/reconciler.ts";
import { ownerKeys } from "../../runtime/ownership/marks.ts";
import { analyse } from "../analysis.ts";
import type { ValkeyContext } from "../context.ts";
import { ValkeyFailovers } from "../failover/kind.ts";
import { sentinelNameOf } from "../failover/sentinels.ts";
import { Instance } from "../instance/instance.ts";
import { compareVersions } from "../protocol/info.ts";
import { parseRecords } from "../protocol/replies.ts";
import type { Member } from "../servers/member.ts";
import type { Snapshot } from "../servers/observe.ts";
import { observe } from "../servers/observe.ts";
import { conclude } from "../steps/conclude.ts";
import { configure } from "../steps/configure.ts";
import { takeRolloutStep } from "../steps/take.ts";
import type { TlsMaterial } from "../tls/material.ts";
import { nodeStatus, releaseLostPods } from "../workloads/pods.ts";
import { applyClientService } from "../workloads/services.ts";
import { presentSizes } from "../workloads/stateful-sets.ts";
import type { ValkeySentinel } from "./kind.ts";
import { planSentinels, type Sentinel } from "./plan.ts";

const REST_MS = 5000;

export async function reconcileSentinel(
  context: ValkeyContext,
  object: ValkeySentinel,
  pass: Pass,
): Promise<Outcome<ValkeySentinel>> {
  const { caches } = context;
  const [parent] = ownerKeys(ValkeyFailovers.kind)(object);
  if (parent && caches.failovers.get(parent)?.spec.paused)
    return { health: resting("Paused", "Its ValkeyFailover is paused, so davit changes nothing.") };
  const instance = new Instance(context, object, pass);
  const { spec } = instance;
  const size = Math.max(presentSizes(instance).get(0) ?? 0, spec.replicas);
  const sizes = new Map([[0, size]]);
  const { servers, observations } = await observe(instance, context.links, sizes);
  const members = await analyse("analyseMembers", observations);
  const snapshot = { instance, servers, members };
  const asked = caches.failovers
    .list()
    .filter(
      (it) =>
        it.metadata.namespace === object.metadata.namespace && sentinelNameOf(it) === instance.name,
    )
    .map(({ metadata }) => metadata.name);

  // Under a new id, a Sentinel that returns would count twice and raise the majority needed.
  const ids = Array.from({ length: size }, (_, i) => [
    `id-${i}`,
    hashOf([object.metadata.uid, i], 40),
  ]);
  const { mayRestart, tls, ...configured } = await configure(snapshot, sizes, {
    files: Object.fromEntries(ids),
  });
  const problems = [...configured.problems, await applyClientService(instance, instance.name)];
  const sentinels = await Promise.all(
    members.map((member) => syncSentinel(snapshot, member, { asked, tls })),
  );
  const { health: planned, step } = planSentinels(sentinels, spec.replicas);
  const isDue = step?.kind === "shrink" || (step?.kind === "restart" && !spec.suspend);
  const failure = isDue ? await takeRolloutStep(snapshot, step, mayRestart) : undefined;
  await releaseLostPods(instance, members);

  const { health, version, requeueAfterMs } = conclude(object, members, {
    planned,
    failure,
    problems,
    restMs: REST_MS,
  });
  const status = { version, nodes: sentinels.map(nodeStatus), monitors: monitorsOf(sentinels) };
  return { health, status, requeueAfterMs };
}

/** Reads what one Sentinel monitors, drops what no instance asks for, and sets its address. */
async function syncSentinel(
  { servers, instance }: Snapshot,
  member: Member,
  { asked, tls }: { asked: readonly string[]; tls: TlsMaterial | undefined },
): Promise<Sentinel> {
  const { pod, server, announced, internal } = member;
  if (!server || !internal) return { ...member, monitors: [] };
  try {
    const [masters, config] = await servers.connection(pod).all([
      ["SENTINEL", "MASTERS"],
      ["SENTINEL", "CONFIG", "GET", "announce-*"],
    ]);
    const monitors = parseRecords(masters);
    for (const { name = "" } of monitors)
      if (!asked.includes(name)) await servers.change(pod, ["SENTINEL", "REMOVE", name]);
    const { host, port } = announced && isIP(announced.host) ? announced : { ...internal, port: 0 };
    const [present] = parseRecords([config]);
    for (const [key, value] of Object.entries({
      "announce-ip": host,
      "announce-port": String(port),
    }))
      if (present?.[key] !== value)
        await servers.change(pod, ["SENTINEL", "CONFIG", "SET", key, value]);
    // Before 9.1, a Sentinel reads its certificate only as it starts.
    const cannotRenew =
      tls && server.fingerprint !== tls.fingerprint && compareVersions(server.version, "9.1") < 0;
    const outdated = member.outdated || cannotRenew === true;
    return {
      ...member,
      outdated,
      monitors: monitors.filter(({ name = "" }) => asked.includes(name)),
    };
  } catch (error) {
    instance.guard();
    return { ...member, server: undefined, silence: messageOf(error), monitors: [] };
  }
}

function monitorsOf(sentinels: readonly Sentinel[]) {
  const byName = Map.groupBy(
    sentinels.flatMap(({ monitors }) => monitors),
    ({ name = "" }) => name,
  );
  return [...byName]
    .map(([name, views]) => {
      const [{ ip = "", port } = {}] = views.toSorted(
        (a, b) => Number(b["config-epoch"]) - Number(a["config-epoch"]),
      );
      return {
        name,
        primary: formatAddress({ host: ip, port: Number(port) }),
        sentinels: views.length,
      };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}
