// What every process that routes runs: the keys, the Pod informer and the router threads.

import { parseAddress } from "../lib/address.ts";
import { sleep } from "../lib/backoff.ts";
import { durationMs } from "../lib/duration.ts";
import type { ListenAddress, LocalRouters } from "../router/protocol.ts";
import { startRouters } from "../router/threads/threads.ts";
import type { Context, RunningPart } from "../runtime/part.ts";
import { KeyStore, readSettingFile } from "./keys/key-store.ts";
import { exportRouterMetrics } from "./metrics.ts";
import { Registry } from "./registry.ts";
import type { SandboxSettings } from "./settings.ts";

const CONFIRM_EVERY_MS = 250;

export interface Routing {
  readonly keys: KeyStore;
  readonly registry: Registry;
  readonly router: LocalRouters;
  readonly domain: string;
  /** Why this replica's view of keys and sandboxes cannot be relied on. */
  staleness(): string | undefined;
  notReady(): string | undefined;
}

export async function startRouting(context: Context, settings: SandboxSettings): Promise<Routing> {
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
  exportRouterMetrics(router);
  const registry = new Registry(context, keys, router, watchSeconds);

  // A list of a thousand keys is a thousand changes, and one message.
  let keysPending: ReturnType<typeof setImmediate> | undefined;
  const sendKeys = (): void => {
    keysPending ??= setImmediate(() => {
      keysPending = undefined;
      router.setKeys(keys.hashes);
    });
  };
  keys.onChange(sendKeys);
  sendKeys();

  let confirmedAt = 0;
  const confirm = (): void => {
    const at =
      keys.signer && !keysPending
        ? Math.min(registry.pods.confirmedAt, keys.secrets.confirmedAt)
        : 0;
    if (at <= confirmedAt) return;
    confirmedAt = at;
    router.confirm(at);
  };
  const timer = setInterval(confirm, CONFIRM_EVERY_MS);
  context.signal.addEventListener("abort", () => clearInterval(timer));

  const staleness = (): string | undefined => {
    confirm();
    if (Date.now() - confirmedAt <= maxStalenessMs) return keys.problem;
    const cause =
      registry.pods.problem ?? keys.problem ?? keys.secrets.problem ?? "waiting for the API server";
    return `the sandboxes are not known${confirmedAt > 0 ? " any more" : " yet"}: ${cause}`;
  };
  return {
    keys,
    registry,
    router,
    domain,
    staleness,
    notReady: () => staleness() ?? router.notReady(),
  };
}

export async function startRouterOnly(
  context: Context,
  settings: SandboxSettings,
): Promise<RunningPart> {
  const { notReady, router } = await startRouting(context, settings);
  return {
    lead: () => undefined,
    notReady,
    async stop() {
      await sleep(durationMs(settings.shutdownDelay));
      await router.drain();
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
    cert: readSettingFile(context, files.certFile),
    key: readSettingFile(context, files.keyFile),
  };
  return { ...parseAddress(context.config.listen[listener]), tls };
}
