// What every process that routes runs: the keys, the Pod informer and the router threads.

import { KeyStore } from "../http/keys/key-store.ts";
import { parseAddress } from "../lib/address.ts";
import { durationMs } from "../lib/duration.ts";
import { remoteRouters } from "../router/control-plane/remote.ts";
import type { ListenAddress } from "../router/protocol.ts";
import { startRouters } from "../router/threads/threads.ts";
import { readSettingFile } from "../runtime/config/schema.ts";
import type { Context, RunningPart } from "../runtime/part.ts";
import { exportRoutingMetrics } from "./metrics.ts";
import type { SandboxSettings } from "./settings.ts";
import { openCache, watchSandboxPods } from "./store/cache.ts";
import { RouteFeed } from "./store/routes.ts";

const CONFIRM_EVERY_MS = 250;

export interface Routing {
  readonly keys: KeyStore;
  readonly routes: RouteFeed;
  readonly domain: string;
  /** Why this replica's view of keys and sandboxes cannot be relied on. */
  staleness(): string | undefined;
}

export async function startRouting(context: Context, settings: SandboxSettings): Promise<Routing> {
  const { clock } = context;
  const maxStalenessMs = durationMs(settings.maxRouteStaleness);
  // A quiet watch is confirmed only when it ends, so several must fit into the allowed time.
  const watchSeconds = Math.min(30, Math.floor(maxStalenessMs / 4000));
  const gateway = endpointOf(context, settings, "gateway");
  const domain = settings.domain ?? `localhost:${gateway.port}`;
  const keys = new KeyStore(context, settings, watchSeconds);
  const router = await startRouters(
    {
      threads: settings.routerThreads,
      extProc: endpointOf(context, settings, "extProc"),
      controlPlane: endpointOf(context, settings, "controlPlane"),
      gateway,
      domain,
      maxStalenessMs,
    },
    context.log,
  );
  const pods = watchSandboxPods(context, watchSeconds);
  const cache = openCache(context, keys, pods);
  const { signing } = cache;
  const caFile = settings.routersTls?.caFile;
  const remote = remoteRouters({
    addresses: settings.routers,
    key: () => keys.controlPlaneKey ?? "",
    tls: settings.routersTls && { ca: caFile && readSettingFile(context.config, caFile) },
  });
  context.signal.addEventListener("abort", () => remote.close());
  const routes = new RouteFeed(context, cache, router, remote);
  exportRoutingMetrics(router, () => cache.faults);

  // A list of a thousand keys is a thousand changes, and one message.
  let keysPending: ReturnType<typeof setImmediate> | undefined;
  const sendKeys = (): void => {
    keysPending ??= setImmediate(() => {
      keysPending = undefined;
      router.setKeys(keys.hashes);
    });
  };
  keys.on("change", sendKeys);
  sendKeys();

  const informers = [pods, keys.secrets, keys.namespaces];
  let confirmedAt = 0;
  const confirm = (): void => {
    const { ownKeys } = keys;
    const watched = ownKeys.synced || !ownKeys.problem ? [...informers, ownKeys] : informers;
    const at = Math.min(...watched.map((informer) => informer.confirmedAt));
    if (!signing.signer || keysPending || at <= confirmedAt) return;
    confirmedAt = at;
    router.confirm(at);
  };
  clock.every(CONFIRM_EVERY_MS, context.signal, confirm);

  const staleness = (): string | undefined => {
    confirm();
    const ofKeys = keys.problem ?? signing.problem;
    if (clock.now() - confirmedAt <= maxStalenessMs) return ofKeys;
    const cause =
      informers.find(({ problem }) => problem)?.problem ?? ofKeys ?? "waiting for the API server";
    return `the sandboxes are not known${confirmedAt > 0 ? " any more" : " yet"}: ${cause}`;
  };
  return { keys, routes, domain, staleness };
}

export async function startRouterOnly(
  context: Context,
  settings: SandboxSettings,
): Promise<RunningPart> {
  const { staleness, routes } = await startRouting(context, settings);
  return {
    lead: () => undefined,
    notReady: () => staleness() ?? routes.local.notReady(),
    async stop() {
      await context.clock.sleep(durationMs(settings.shutdownDelay));
      await routes.local.drain();
    },
  };
}

export function endpointOf(
  context: Context,
  settings: SandboxSettings,
  listener: keyof SandboxSettings["tls"],
): ListenAddress {
  const files = settings.tls[listener];
  const tls = files && {
    cert: readSettingFile(context.config, files.certFile),
    key: readSettingFile(context.config, files.keyFile),
  };
  return { ...parseAddress(context.config.listen[listener]), tls };
}
