// One pass over a ValkeySentinel.
import { isIP } from "node:net";
import { formatAddress } from "../../lib/address.ts";
import { messageOf } from "../../lib/errors.ts";
import { resting } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import type { Outcome } from "../../runtime/controller/reconciler.ts";
import { hashOf } from "../../runtime/kinds/names.ts";
import { ownerKeys } from "../../runtime/ownership/marks.ts";
import { analyse } from "../analysis.ts";
import { ValkeyFailovers } from "../failover/kind.ts";
import { sentinelNameOf } from "../failover/sentinels.ts";
import { Instance } from "../instance/instance.ts";
import type { Member } from "../instance/member.ts";
import { nodeStatus, releaseLostPods } from "../instance/pods.ts";
import { applyClientService } from "../instance/services.ts";
import { beginUpkeep, type Upkeep } from "../instance/upkeep.ts";
import { presentSizes } from "../instance/workloads.ts";
import { compareVersions } from "../protocol/info.ts";
import { parseRecords } from "../protocol/replies.ts";
import type { World } from "../world.ts";
import type { ValkeySentinel } from "./kind.ts";
import { planSentinels, type Sentinel } from "./plan.ts";

const REST_MS = 5000;

export async function reconcileSentinel(
  world: World,
  object: ValkeySentinel,
  pass: Pass,
): Promise<Outcome<ValkeySentinel>> {
  const [parent] = ownerKeys(ValkeyFailovers.kind)(object);
  if (parent && world.failovers.get(parent)?.spec.paused)
    return { health: resting("Paused", "Its ValkeyFailover is paused, so davit changes nothing.") };
  const instance = new Instance(world, object, pass);
  const { spec } = instance;
  const upkeep = await beginUpkeep(instance);
  const size = Math.max(presentSizes(instance).get(0) ?? 0, spec.replicas);
  const sizes = new Map([[0, size]]);
  const members = await analyse("analyseMembers", await upkeep.observe(sizes));
  const asked = world.failovers
    .list()
    .filter(
      (it) =>
        it.metadata.namespace === object.metadata.namespace && sentinelNameOf(it) === instance.name,
    )
    .map(({ metadata }) => metadata.name);
  const sentinels = await Promise.all(members.map((member) => tend(upkeep, member, asked)));

  // Under a new id, a Sentinel that returns would count twice and raise the majority needed.
  const ids = Array.from({ length: size }, (_, i) => [
    `id-${i}`,
    hashOf([object.metadata.uid, i], 40),
  ]);
  await upkeep.converge(members, sizes, { files: Object.fromEntries(ids) });
  await instance.attempt(() => applyClientService(instance, instance.name));
  const { health: planned, step } = planSentinels(sentinels, spec.replicas);
  if (step?.kind === "restart" && !spec.suspend)
    await upkeep.take(planned, () => upkeep.restart(members.find(({ pod }) => pod === step.pod)));
  if (step?.kind === "shrink") await upkeep.take(planned, () => upkeep.shrink(0, step.size));
  await releaseLostPods(instance, members);

  const { health, version, requeueAfterMs } = upkeep.outcome(members, planned, REST_MS);
  const status = { version, nodes: sentinels.map(nodeStatus), monitors: monitorsOf(sentinels) };
  return { health, status, requeueAfterMs };
}

/** Reads what one Sentinel monitors, drops what no instance asks for, and sets its address. */
async function tend(
  { servers, tls, instance }: Upkeep,
  member: Member,
  asked: readonly string[],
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
