// Puts together what every replica runs, and hands the leader its controllers.

import { hasStatus } from "../kube/transport.ts";
import { durationMs } from "../lib/duration.ts";
import { messageOf } from "../lib/errors.ts";
import type { Context, RunningPart } from "../runtime/part.ts";
import { whenUsed } from "../runtime/part.ts";
import { serveApi } from "./api/server.ts";
import { SandboxPools, SandboxTemplates } from "./kinds.ts";
import { endpointOf, startRouting } from "./routing.ts";
import { LocalActivity } from "./service/activity.ts";
import { AgentClient } from "./service/agent-client.ts";
import { Catalog } from "./service/catalog.ts";
import { Claimer } from "./service/claim/claimer.ts";
import { WaitingLines } from "./service/claim/waiting-line.ts";
import { Containers } from "./service/containers.ts";
import { SandboxService } from "./service/sandboxes.ts";
import type { SandboxSettings } from "./settings.ts";
import type { SigningKeys } from "./store/signing-keys.ts";
import { SandboxStore } from "./store/store.ts";

const FLUSH_MS = 3000;
const KEY_CHECK_MS = 2000;

export async function start(context: Context, settings: SandboxSettings): Promise<RunningPart> {
  const { clock, kube, log, signal } = context;
  const { keys, routes, domain, staleness } = await startRouting(context, settings);
  const { cache, local: router } = routes;
  const store = new SandboxStore(kube, clock, cache, routes);
  const catalog = new Catalog(context);
  const agents = new AgentClient(cache.signing, clock);
  const activity = new LocalActivity(store, log);
  const lines = new WaitingLines(context, cache);
  const claimer = new Claimer(context, store, catalog, lines, agents);
  const { pools } = catalog;
  const writeProblem = provideKeys(context, cache.signing);
  const unfit = (): string | undefined => {
    const problem = staleness();
    if (problem) return [problem, writeProblem() ?? []].flat().join(": ");
    return pools.synced ? undefined : (pools.problem ?? "the pools are not known yet");
  };
  const api = serveApi(context, endpointOf(context, settings, "api"), {
    sandboxes: new SandboxService(store, catalog, claimer, agents),
    containers: new Containers(store, keys, activity),
    catalog,
    keys,
    clock,
    gateway: { domain, scheme: settings.tls.gateway ? "https" : "http" },
    isFit: () => !unfit(),
  });
  activity.start(signal);

  return {
    notReady: () => unfit() ?? router.notReady(),
    lead(leader) {
      const inputs = { settings, catalog, store, agents, activity, lines };
      whenUsed(leader, "sandbox", [SandboxPools, SandboxTemplates], async (own) =>
        (await import("./pool/lead.ts")).leadSandboxes(own, inputs),
      );
    },
    async stop() {
      await clock.sleep(durationMs(settings.shutdownDelay));
      await Promise.all([api.drain(() => claimer.settled()), router.drain()]);
      await clock.waitUpTo(FLUSH_MS, activity.flush());
    },
  };
}

/** Makes the keys that are missing, for as long as the process runs. The result says why it cannot. */
function provideKeys(
  { clock, log, signal }: Context,
  signing: SigningKeys,
): () => string | undefined {
  const { keys } = signing;
  let problem: string | undefined;
  const report = (error: unknown): void => {
    // 404: the namespace is about to be created. 409: another replica was first.
    const next = error && !hasStatus(error, 404, 409) ? messageOf(error) : undefined;
    if (next && next !== problem) log.warn({ problem: next }, "Cannot write the keys");
    problem = next;
  };
  void keys.secrets.whenSynced().then(async () => {
    while (!signal.aborted) {
      await signing
        .provide()
        .then(() => keys.provide())
        .then(report, report);
      await clock.sleep(keys.problem || !signing.signer ? 200 : KEY_CHECK_MS, signal);
    }
  });
  return () => problem;
}
