// Puts together what every replica runs, and hands the leader its controllers.

import { SandboxKeys } from "../http/keys/kind.ts";
import { hasStatus } from "../kube/transport.ts";
import { durationMs } from "../lib/duration.ts";
import { messageOf } from "../lib/errors.ts";
import { openObjectStore } from "../objects/open.ts";
import type { Context, RunningPart } from "../runtime/part.ts";
import { whenUsed } from "../runtime/part.ts";
import { serveApi } from "./api/server.ts";
import { SandboxPools, SandboxSnapshots, SandboxTemplates } from "./kinds.ts";
import { endpointOf, startRouting } from "./routing.ts";
import { AgentClient } from "./service/agent-client.ts";
import { createServices } from "./services.ts";
import type { SandboxSettings } from "./settings.ts";
import type { SigningKeys } from "./store/signing-keys.ts";
import { SandboxBuilds } from "./template/kind.ts";

const FLUSH_MS = 3000;
const KEY_CHECK_MS = 2000;

export async function start(context: Context, settings: SandboxSettings): Promise<RunningPart> {
  const { clock, kube, config, signal } = context;
  const { routes, domain, staleness } = await startRouting(context, settings);
  const { cache, local: router } = routes;
  const agents = new AgentClient(cache.signing, clock);
  const services = createServices(context, settings, {
    routes,
    agents,
    objects: openObjectStore(config, kube),
  });
  const { activity, claimer, replicas } = services;
  const writeProblem = provideKeys(context, cache.signing);
  const unfit = (): string | undefined => {
    const problem = staleness();
    if (problem) return [problem, writeProblem() ?? []].flat().join(": ");
    const unsynced = [services.catalog.pools, cache.snapshots.informer].find(
      ({ synced }) => !synced,
    );
    return unsynced && (unsynced.problem ?? "the pools and snapshots are not known yet");
  };
  const api = serveApi(context, endpointOf(context, settings, "api"), {
    ...services,
    gateway: { domain, scheme: settings.tls.gateway ? "https" : "http" },
    isFit: () => !unfit(),
  });
  activity.start(signal);

  return {
    notReady: () => unfit() ?? router.notReady(),
    lead(leader) {
      whenUsed(
        leader,
        "sandbox",
        [SandboxPools, SandboxTemplates, SandboxSnapshots, SandboxBuilds, SandboxKeys],
        async (own) => (await import("./pool/lead.ts")).leadSandboxes(own, services),
      );
    },
    async stop() {
      await clock.sleep(durationMs(settings.shutdownDelay));
      await Promise.all([
        api.drain(() => claimer.settled()),
        clock.waitUpTo(FLUSH_MS, services.builder.stop()),
        router.drain(),
      ]);
      await clock.waitUpTo(
        FLUSH_MS,
        Promise.all([activity.flush().then(() => replicas.leave()), services.history.flush()]),
      );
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
