// A router thread.

import { serveControlPlane } from "../control-plane/server.ts";
import { UNAUTHORIZED } from "../decision/decide.ts";
import { serveExtProc } from "../extproc/server.ts";
import { sandboxDispatcher } from "../gateway/sandboxes.ts";
import { serveGateway } from "../gateway/server.ts";
import type { RouterSettings, Routers } from "../protocol.ts";
import { Router } from "../router.ts";
import { socketFaults } from "../socket-faults.ts";
import { CallChannel } from "./call-channel.ts";
import type { MainCalls, ThreadCalls } from "./messages.ts";

declare const self: Worker;

const DEFAULT_DRAIN_MS = 10_000;
const EXPIRY_INTERVAL_MS = 5000;

let running: ReturnType<typeof run>;

const channel: CallChannel<MainCalls, ThreadCalls> = new CallChannel<MainCalls, ThreadCalls>(
  (envelope) => self.postMessage(envelope),
  {
    async start(settings, counts, changes) {
      const router = new Router(settings, counts);
      router.onWake = (id) => void channel.call("wake", id);
      router.apply(changes);
      running = run(settings, router);
      await running.controlPlane;
    },
    apply: (changes) => running.router.apply(changes),
    lastActive: () => running.lastActive(),
    waking: () => running.router.waking(),
    drain: () => running.drain(),
  },
);
self.onmessage = ({ data }) => channel.receive(data);
socketFaults.onReport = (fault) => void channel.call("logFault", fault);

const wholeProcess: Routers = {
  push: (route) => channel.call("push", route),
  evict: (id) => channel.call("evict", id),
  lastActive: () => channel.call("lastActive"),
  waking: () => channel.call("waking"),
};

function run(settings: RouterSettings, router: Router) {
  const shared = settings.threads > 1;
  const extProc = serveExtProc(settings.extProc, shared, router);
  const gateway = serveGateway(settings.gateway, shared, sandboxDispatcher(router));
  router.onUnroutable = (sandbox) => gateway.closePod(sandbox.uid);
  router.onKeys = () =>
    gateway.review(({ key }) => (key && !router.keys.scopeOf(key) ? UNAUTHORIZED : undefined));
  const controlPlane = serveControlPlane(settings.controlPlane, shared, wholeProcess, (key) =>
    router.keys.opensControlPlane(key),
  );
  setInterval(() => router.table.expire(Date.now()), EXPIRY_INTERVAL_MS);

  function lastActive() {
    gateway.markOpenStreams();
    return router.lastActive();
  }

  async function drain() {
    const deadline = Date.now() + (settings.drainMs ?? DEFAULT_DRAIN_MS);
    await Promise.all([extProc, gateway, await controlPlane].map((it) => it.drain(deadline)));
    return lastActive();
  }

  return { router, controlPlane, lastActive, drain };
}
