// One replica's services, put together. The APIs and the leader's controllers use these.

import { durationMs } from "../lib/duration.ts";
import type { ObjectStore } from "../objects/store.ts";
import type { Context } from "../runtime/part.ts";
import { History } from "./history/history.ts";
import { forgetPool } from "./metrics.ts";
import { LocalActivity } from "./service/activity.ts";
import type { AgentClient } from "./service/agent-client.ts";
import { Catalog } from "./service/catalog.ts";
import { Claimer } from "./service/claim/claimer.ts";
import { WaitingLines } from "./service/claim/waiting-line.ts";
import { Containers } from "./service/containers.ts";
import { Pauses } from "./service/pauses.ts";
import { Rollout } from "./service/rollout.ts";
import { SandboxService } from "./service/sandboxes.ts";
import type { SandboxSettings } from "./settings.ts";
import { Resumer } from "./snapshot/resumer.ts";
import { Snapshots } from "./snapshot/snapshots.ts";
import { SnapshotStorage } from "./snapshot/storage.ts";
import { Replicas } from "./store/replicas.ts";
import type { RouteFeed } from "./store/routes.ts";
import { SandboxStore } from "./store/store.ts";
import { Builder } from "./template/builder.ts";
import { Templates } from "./template/templates.ts";
import { VolumeContent } from "./volume/content.ts";
import { Volumes } from "./volume/volumes.ts";

export type Services = ReturnType<typeof createServices>;

export function createServices(
  context: Context,
  settings: SandboxSettings,
  {
    routes,
    agents,
    objects,
  }: { routes: RouteFeed; agents: AgentClient; objects: ObjectStore | undefined },
) {
  const { kube, clock, log, signal } = context;
  const { cache } = routes;
  const { keys } = cache.signing;
  const store = new SandboxStore(kube, clock, cache, routes);
  const catalog = new Catalog(context);
  const activity = new LocalActivity(store, log);
  const replicas = new Replicas(context, durationMs(settings.maxRouteStaleness), () =>
    activity.lastActive(),
  );
  const rollout = new Rollout(replicas, routes.remote, clock);
  const lines = new WaitingLines(context, cache);
  const claimer = new Claimer(context, store, catalog, lines, agents);
  const volumes = new Volumes(store, catalog, settings.agentImage);
  const sandboxes = new SandboxService(
    store,
    catalog,
    claimer,
    agents,
    rollout,
    volumes,
    durationMs(settings.networkPolicy.settleTime),
  );
  const storage = new SnapshotStorage(objects, settings.snapshots, store, agents, keys.namespaces);
  const pauses = new Pauses(context, sandboxes, new Resumer(sandboxes, storage, signal));
  const snapshots = new Snapshots(sandboxes, storage, signal);
  const templates = new Templates(snapshots, settings.builds);
  catalog.pools.subscribe((next, previous) => {
    if (previous && !next) void forgetPool(previous.metadata);
  }, signal);
  routes.local.onWake = (id) => pauses.wake(id);
  return {
    ...{
      settings,
      keys,
      clock,
      store,
      catalog,
      agents,
      activity,
      replicas,
      rollout,
      lines,
      claimer,
    },
    ...{ sandboxes, storage, pauses },
    ...{ snapshots, templates },
    volumeContent: new VolumeContent(sandboxes, activity),
    history: new History(context, settings.history, objects, cache, keys),
    builder: new Builder(templates, log),
    containers: new Containers(store, keys, activity, agents),
  };
}
