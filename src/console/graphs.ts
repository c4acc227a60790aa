// Stacks and workspaces, which are both graphs of workloads.

import { Hono } from "hono";
import { setSuspended as setStackSuspended } from "../cli/stack/command.ts";
import { podsOf } from "../cli/stack/pods.ts";
import { noteOf } from "../cli/stack/views.ts";
import { currentHealth } from "../cli/status.ts";
import { setSuspended as setWorkspaceSuspended } from "../cli/workspace/command.ts";
import { loginLinks } from "../cli/workspace/login.ts";
import { findPods } from "../cli/workspace/logs.ts";
import { type Pod, Pods } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import { pathOf } from "../kube/resource.ts";
import { hasStatus } from "../kube/transport.ts";
import { messageOf } from "../lib/errors.ts";
import { type Stack, Stacks } from "../stack/kind.ts";
import { nameOf } from "../workloads/names.ts";
import { workloadOf } from "../workloads/observed.ts";
import { graphOf } from "../workloads/spec/graph.ts";
import { stackRegistry } from "../workloads/spec/schema.ts";
import { type Workspace, WorkspaceClasses, WorkspaceDeployments } from "../workspace/kinds.ts";
import { isAsleep } from "../workspace/login/marks.ts";
import { type ConsoleEnv, namespaceIn, objectIn } from "./request.ts";
import type { Session } from "./session.ts";
import type { GraphView } from "./views.ts";

const LOG_LINES = 300;
const LOG_BYTES = 256 * 1024;
const LOGGED_PODS = 5;

export function graphRoutes({ kube, options }: Session): Hono<ConsoleEnv> {
  const app = new Hono<ConsoleEnv>();

  app.get("/stacks", async (c) => {
    const stacks = await kube.list(Stacks, { namespace: namespaceIn(c) });
    return c.json(
      stacks.map(
        (it): GraphView => ({
          ...commonOf(it, it.spec.workloads),
          kind: "stacks",
          isStopped: it.spec.suspend,
          endpoints: [],
        }),
      ),
    );
  });

  app.get("/workspaces", async (c) => {
    const [workspaces, classes] = await Promise.all([
      kube.list(WorkspaceDeployments, { namespace: namespaceIn(c) }),
      // Without its class, a workspace is shown without its edges.
      kube
        .list(WorkspaceClasses)
        .catch((error: unknown) => (hasStatus(error, 403) ? [] : Promise.reject(error))),
    ]);
    const classOf = ({ spec }: Workspace) =>
      classes.find(({ metadata }) => metadata.name === spec.workspaceClassRef);
    return c.json(
      workspaces.map(
        (it): GraphView => ({
          ...commonOf(it, classOf(it)?.spec.workloads),
          kind: "workspaces",
          isStopped: it.spec.suspend || isAsleep(it),
          endpoints: it.status?.access ?? [],
        }),
      ),
    );
  });

  app.post("/stacks/:namespace/:name/:verb{start|stop}", async (c) => {
    await setStackSuspended(kube, await objectIn(c, kube, Stacks), c.req.param("verb") === "stop");
    return c.json({});
  });

  app.post("/workspaces/:namespace/:name/:verb{start|stop}", async (c) => {
    const workspace = await objectIn(c, kube, WorkspaceDeployments);
    await setWorkspaceSuspended(kube, workspace, c.req.param("verb") === "stop");
    return c.json({});
  });

  app.post("/workspaces/:namespace/:name/open/:endpoint", async (c) => {
    const workspace = await objectIn(c, kube, WorkspaceDeployments);
    const [url] = await loginLinks(kube, workspace, c.req.param("endpoint"));
    return c.json({ url });
  });

  app.get("/stacks/:namespace/:name/logs/:workload", async (c) => {
    const pods = await podsOf(kube, await objectIn(c, kube, Stacks));
    return c.json(await logOf(kube, pods, c.req.param("workload")));
  });

  app.get("/workspaces/:namespace/:name/logs/:workload", async (c) => {
    const found = await findPods(kube, await objectIn(c, kube, WorkspaceDeployments), options);
    return c.json(await logOf(found.kube, found.pods, c.req.param("workload")));
  });
  return app;
}

function commonOf(object: Stack | Workspace, declared: unknown) {
  const { nodes } = graphOf(stackRegistry.safeParse(declared).data ?? {});
  const workloads = (object.status?.workloads ?? []).map((status) => {
    const { id, state, replicas = "" } = status;
    const { stage = 0, dependencies = [] } = nodes.find(({ workload }) => workload.id === id) ?? {};
    return { id, stage, needs: dependencies, state, replicas, note: noteOf(status) };
  });
  const { namespace, name } = object.metadata;
  return { namespace, name, health: currentHealth(object), workloads };
}

async function logOf(kube: KubeClient, all: readonly Pod[], workload: string): Promise<string[]> {
  const pods = all.filter((pod) => workloadOf(pod) === nameOf(workload)).slice(0, LOGGED_PODS);
  const logs = pods.map(async (pod) => {
    const query = { container: workloadOf(pod), tailLines: LOG_LINES, limitBytes: LOG_BYTES };
    const text = await kube
      .send({ path: pathOf(Pods, pod.metadata, "log"), query, accept: "*/*" })
      .then((reply) => reply.text())
      // A container that has not started has no log yet.
      .catch((error: unknown) =>
        hasStatus(error, 400) ? messageOf(error) : Promise.reject(error),
      );
    const prefix = pods.length > 1 ? `${pod.metadata.name} | ` : "";
    return Bun.stripANSI(text)
      .split("\n")
      .filter(Boolean)
      .map((line) => prefix + line);
  });
  return (await Promise.all(logs)).flat();
}
