// Chooses a failover set's monitor, and lets go of the one that it had before.

import type { Health } from "../../runtime/controller/conditions.ts";
import { attempt, problemOf } from "../../runtime/controller/outcomes.ts";
import type { Instance } from "../instance/instance.ts";
import { ServerLinks } from "../servers/links.ts";
import type { Servers } from "../servers/servers.ts";
import { storedTls } from "../tls/material.ts";
import type { ValkeyFailover } from "./kind.ts";
import type { Monitor } from "./monitor.ts";
import { davitMonitor } from "./monitor.ts";
import { SentinelMonitor } from "./sentinel-monitor.ts";
import {
  applyOwnSentinels,
  externalSentinels,
  managedSentinels,
  sentinelNameOf,
} from "./sentinels.ts";

type Failover = Instance<ValkeyFailover>;

/** If its Sentinels cannot be found, davit stands in for them and says why. */
export async function findMonitor(
  instance: Failover,
  links: ServerLinks,
  { passwords, tls }: Servers["login"],
): Promise<{ monitor: Monitor; problem: Health | undefined }> {
  const { object, spec, caches } = instance;
  const name = sentinelNameOf(object);
  const { value: group, problem } = await attempt(async () => {
    if (spec.externalSentinels) return externalSentinels(instance, spec.externalSentinels, tls);
    if (name === undefined) return undefined;
    if (spec.sentinel && !caches.sentinels.get(instance.ref(name)))
      await applyOwnSentinels(instance);
    return managedSentinels(instance, name);
  });
  const monitor = group
    ? new SentinelMonitor(instance, group, links, passwords.sentinel)
    : davitMonitor(object);
  return { monitor, problem };
}

/** Call it before the monitor is asked to watch, so that the status names whom to tell to stop. */
export async function updateMonitors(instance: Failover): Promise<(Health | undefined)[]> {
  const own = await attempt(() => applyOwnSentinels(instance));
  const external = instance.spec.externalSentinels;
  const former = instance.object.status?.externalSentinels;
  // A ValkeySentinel drops a monitor that no instance asks for. Others have to be told.
  const hasLeft = former && !external?.addresses.some((it) => former.addresses.includes(it));
  const ofFormer = hasLeft ? await problemOf(() => releaseExternal(instance)) : undefined;
  await instance.record({ externalSentinels: external });
  return [own.problem ?? own.value, ofFormer];
}

/** False if one of the external Sentinels in the status could not be told. */
export async function releaseExternal(instance: Failover): Promise<boolean> {
  const external = instance.object.status?.externalSentinels;
  if (!external) return true;
  const group = await externalSentinels(
    instance,
    external,
    storedTls(await instance.readSecret("files")),
  );
  const done = new AbortController();
  const monitor = new SentinelMonitor(instance, group, new ServerLinks(done.signal), "");
  return monitor
    .observe([])
    .then(() => monitor.release())
    .finally(() => done.abort());
}
