// Pools, templates and the caller's identity, all read-only.
import { z } from "zod";
import { keyOf } from "../../kube/resource.ts";
import { healthOf } from "../../runtime/controller/conditions.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";
import type { SandboxPool, SandboxTemplate } from "../kinds.ts";
import { Refusal } from "../refusal.ts";
import { maySee, namespaceFor, poolFor } from "./access.ts";
import { route } from "./route.ts";

const anyFields = z.record(z.string(), z.unknown());
const poolView = z.object({
  name: z.string(),
  namespace: z.string(),
  createdAt: z.string(),
  spec: anyFields,
  status: anyFields,
});
const templateView = z.object({
  name: z.string(),
  description: z.string().optional(),
  image: z.string().optional(),
  agent: z.string(),
});
const inNamespace = z.object({ namespace: dnsLabel.optional().describe("For the admin key.") });
const listOf = <T extends z.ZodType>(item: T) => z.object({ items: z.array(item), total: z.int() });

// The Pod templates are left out: their variables may hold what a key's holder should not read.
function viewOfPool({ metadata, spec, status }: SandboxPool): z.output<typeof poolView> {
  const { template: _, ...settings } = spec;
  const { conditions, observedGeneration: __, ...counts } = status ?? {};
  const { reason: phase = "Pending", message } = healthOf(conditions) ?? {};
  const { name, namespace, creationTimestamp: createdAt } = metadata;
  return {
    name,
    namespace,
    createdAt,
    spec: { ...settings, replicas: spec.warm },
    status: { ...counts, phase, message },
  };
}

function viewOfTemplate({ metadata, spec }: SandboxTemplate): z.output<typeof templateView> {
  const { description, template, agent = "Inject" } = spec;
  return { name: metadata.name, description, image: template.spec.containers[0]?.image, agent };
}

function listed<T extends SandboxPool | SandboxTemplate, View>(
  objects: T[],
  view: (object: T) => View,
) {
  objects.sort((a, b) => keyOf(a.metadata).localeCompare(keyOf(b.metadata)));
  return { items: objects.map(view), total: objects.length };
}

export const catalogRoutes = [
  route({
    method: "GET",
    path: "/v1/sandboxpools",
    summary: "List pools.",
    query: inNamespace,
    reply: listOf(poolView),
    handle({ api, caller, query }) {
      const only = query.namespace && namespaceFor(caller, query.namespace);
      const pools = api.pools
        .list()
        .filter(
          ({ metadata: { namespace } }) =>
            maySee(caller, namespace) && namespace === (only ?? namespace),
        );
      return listed(pools, viewOfPool);
    },
  }),
  route({
    method: "GET",
    path: "/v1/sandboxpools/:name",
    summary: "Get a pool.",
    query: inNamespace,
    reply: poolView,
    handle: async ({ api, caller, query, name }) =>
      viewOfPool(await poolFor(api, namespaceFor(caller, query.namespace), name)),
  }),
  route({
    method: "GET",
    path: "/v1/sandbox-templates",
    summary: "List templates.",
    reply: listOf(templateView),
    handle: ({ api }) => listed(api.templates.list(), viewOfTemplate),
  }),
  route({
    method: "GET",
    path: "/v1/sandbox-templates/:name",
    summary: "Get a template.",
    reply: templateView,
    handle({ api, name }) {
      const template = api.templates.get({ name });
      if (!template)
        throw new Refusal(
          404,
          "TEMPLATE_NOT_FOUND",
          `There is no SandboxTemplate "${name.slice(0, 253)}".`,
        );
      return viewOfTemplate(template);
    },
  }),
  route({
    method: "GET",
    path: "/v1/auth/whoami",
    summary: "Say whose key this is.",
    reply: z.object({
      role: z.enum(["admin", "tenant"]),
      namespace: z.string(),
      keyId: z.string().optional(),
      keyName: z.string().optional(),
    }),
    handle: ({ caller }) =>
      caller.role === "admin"
        ? { role: caller.role, namespace: "default" }
        : {
            role: caller.role,
            namespace: caller.namespace,
            keyId: caller.id,
            keyName: caller.name,
          },
  }),
];
