// Pools and builds come from Kubernetes, and sandboxes from davit's API. No token reaches the page.

import { type Context, Hono } from "hono";
import { queryOf, sandboxPath } from "../cli/sandbox/api-client.ts";
import { listSandboxes } from "../cli/sandbox/listing.ts";
import { currentHealth } from "../cli/status.ts";
import type { SandboxView } from "../sandbox/api/rest/sandboxes.ts";
import { SandboxPools } from "../sandbox/kinds.ts";
import { SandboxBuilds } from "../sandbox/template/kind.ts";
import { shownTags } from "../sandbox/template/tags.ts";
import { templateIdOf } from "../sandbox/template/templates.ts";
import { type ConsoleEnv, namespaceIn, objectIn, type TerminalRelay } from "./request.ts";
import type { Session } from "./session.ts";
import type { BuildView, PoolView, SandboxDetail, SandboxRow } from "./views.ts";

export function sandboxRoutes(session: Session): Hono<ConsoleEnv> {
  const app = new Hono<ConsoleEnv>();
  const { kube } = session;
  const pathOf = (c: Context, rest = "") => sandboxPath(c.req.param("id") ?? "", rest);
  const pass = async (c: Context, path: string): Promise<Response> => {
    const reply = await (await session.api()).send("GET", path + new URL(c.req.url).search);
    return c.body(reply.body as ReadableStream, 200, {
      "content-type": "application/octet-stream",
    });
  };

  app.get("/pools", async (c) => {
    const pools = await kube.list(SandboxPools, { namespace: namespaceIn(c) });
    return c.json(
      pools.map((pool): PoolView => {
        const { metadata, spec, status } = pool;
        return {
          namespace: metadata.namespace,
          name: metadata.name,
          health: currentHealth(pool),
          warm: status?.idleReplicas ?? 0,
          warmTarget: status?.warmTarget ?? spec.warm,
          running: status?.runningReplicas ?? 0,
          paused: status?.pausedReplicas ?? 0,
          max: spec.maxReplicas,
        };
      }),
    );
  });

  app.get("/builds", async (c) => {
    const builds = await kube.list(SandboxBuilds, { namespace: namespaceIn(c) });
    const tags = [...Map.groupBy(builds, templateIdOf).values()].flatMap(shownTags);
    const views = builds.map((build): BuildView => {
      const { namespace, name } = build.metadata;
      const { template, state, createdAt } = build.spec;
      const own = tags.filter((tag) => tag.build === build).map((tag) => tag.name);
      return { namespace, name, template, state, createdAt, tags: own };
    });
    return c.json(views.sort((a, b) => b.createdAt.localeCompare(a.createdAt)));
  });

  app.get("/builds/:namespace/:name", async (c) => {
    const build = await objectIn(c, kube, SandboxBuilds);
    const path = `/templates/${templateIdOf(build)}/builds/${build.metadata.name}/logs`;
    const { logs } = await (await session.api()).e2b<{ logs: { message: string }[] }>(path);
    return c.json(logs.map(({ message }) => message));
  });

  app.get("/history", (c) => pass(c, "/history"));
  app.get("/usage", (c) => pass(c, "/usage"));

  app.get("/sandboxes", async (c) => {
    const all = await listSandboxes(await session.api(), queryOf({ namespace: namespaceIn(c) }));
    return c.json(all.map(rowOf));
  });

  app.get("/sandboxes/:id", async (c) => {
    const { sandbox } = await (await session.api()).json<{ sandbox: SandboxView }>(
      "GET",
      pathOf(c),
    );
    const { accessToken: _, ...shown } = sandbox;
    return c.json(shown satisfies SandboxDetail);
  });

  app.get("/sandboxes/:id/:what{activity|logs|folder|file}", (c) =>
    pass(c, pathOf(c, `/${c.req.param("what")}`)),
  );

  app.post("/sandboxes/:id/:verb{pause|resume|snapshots}", async (c) => {
    const verb = c.req.param("verb") ?? "";
    const api = await session.api();
    const { snapshotId } = await api.json<{ snapshotId?: string }>(
      "POST",
      pathOf(c, `/${verb}`),
      {},
    );
    return c.json({ snapshotId });
  });

  app.delete("/sandboxes/:id", async (c) =>
    c.json(await (await session.api()).json<object>("DELETE", pathOf(c))),
  );

  app.get("/sandboxes/:id/terminal", async (c) => {
    const api = await session.api();
    const data = { open: () => api.socket(pathOf(c, "/process")), early: [] };
    return c.env.server.upgrade(c.req.raw, { data }) ? c.body(null) : c.body(null, 400);
  });
  return app;
}

function rowOf(view: SandboxView): SandboxRow {
  const { sandboxId, namespace, poolName, key, keyName, claimedAt, deadline, metadata } = view;
  const status = view.nodeLost ? "NodeLost" : view.status;
  return { sandboxId, namespace, poolName, status, key, keyName, claimedAt, deadline, metadata };
}

/** More output than this waits in the sandbox until the page has caught up. */
const MAX_UNSENT_BYTES = 1024 * 1024;

export const relayTerminal: Bun.WebSocketHandler<TerminalRelay> = {
  open(page) {
    const sandbox = page.data.open();
    page.data.sandbox = sandbox;
    sandbox.onopen = () => {
      for (const message of page.data.early.splice(0)) sandbox.send(message);
    };
    sandbox.onmessage = ({ data }) => {
      page.send(data);
      if (page.getBufferedAmount() > MAX_UNSENT_BYTES) sandbox.pause();
    };
    sandbox.onclose = ({ reason }) => page.close(1000, reason);
  },
  message({ data: { sandbox, early } }, message) {
    if (sandbox?.readyState === WebSocket.OPEN) sandbox.send(message);
    else early.push(typeof message === "string" ? message : Uint8Array.from(message));
  },
  drain: (page) => void page.data.sandbox?.resume(),
  close: (page) => page.data.sandbox?.terminate(),
};
