// Starts what every replica runs, and hands the leader its controllers.
import { sleep } from "../lib/backoff.ts";
import { durationMs } from "../lib/duration.ts";
import { remoteRouters } from "../router/control-plane/remote.ts";
import { type Context, type RunningPart, whenUsed } from "../runtime/part.ts";
import { LocalActivity } from "./activity.ts";
import { serveApi } from "./api/server.ts";
import { readSettingFile } from "./keys/key-store.ts";
import { SandboxPools, SandboxTemplates } from "./kinds.ts";
import { PodWriter } from "./pod-writer.ts";
import { startRouting } from "./routing.ts";
import type { Services } from "./services.ts";
import type { SandboxSettings } from "./settings.ts";

const FLUSH_MS = 3000;

export async function start(context: Context, settings: SandboxSettings): Promise<RunningPart> {
  const routing = await startRouting(context, settings);
  const { keys, registry, router } = routing;
  const caFile = settings.routersTls?.caFile;
  const remote = remoteRouters({
    addresses: settings.routers,
    key: () => keys.controlPlaneKey ?? "",
    tls: settings.routersTls && { ca: caFile && readSettingFile(context, caFile) },
  });
  const writer = new PodWriter(context.kube, registry, { local: router, remote }, context.log);
  const activity = new LocalActivity(router, writer, context.log);
  const [pools, templates] = [context.watch(SandboxPools), context.watch(SandboxTemplates)];
  const notReady = (): string | undefined =>
    routing.notReady() ??
    (pools.synced ? undefined : (pools.problem ?? "the pools are not known yet"));
  const services: Services = {
    ...routing,
    notReady,
    context,
    settings,
    pools,
    templates,
    writer,
    activity,
  };
  const api = serveApi(services);
  void keys.provide();
  void activity.run(context.signal);

  return {
    notReady,
    lead(leader) {
      whenUsed(leader, [SandboxPools, SandboxTemplates], async () =>
        (await import("./pool/lead.ts")).lead(leader, services),
      );
    },
    async stop() {
      await sleep(durationMs(settings.shutdownDelay));
      await Promise.all([api.drain(), router.drain()]);
      await Promise.race([activity.flush(), sleep(FLUSH_MS)]);
      remote.close();
    },
  };
}
