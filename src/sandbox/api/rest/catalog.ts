// Pools, templates and the caller's identity, all read-only.

import { z } from "zod";
import type { App } from "../../../http/app.ts";
import { json } from "../../../http/app.ts";
import { healthOf } from "../../../runtime/controller/conditions.ts";
import { dnsLabel } from "../../../runtime/kinds/names.ts";
import type { SandboxPool, SandboxTemplate } from "../../kinds.ts";
import type { ApiServices } from "../shared.ts";
import { params } from "../shared.ts";
import { replies } from "./replies.ts";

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

const whoamiReply = z.object({
  role: z.enum(["admin", "tenant"]),
  namespace: z.string(),
  keyId: z.string().optional(),
  keyName: z.string().optional(),
});

const listed = <T>(items: T[]) => ({ items, total: items.length });

export function addCatalogRoutes(app: App, { catalog }: ApiServices): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxpools",
      summary: "List pools.",
      request: { query: inNamespace },
      responses: replies({ 200: json(listOf(poolView)) }),
    },
    (c) =>
      c.json(
        listed(catalog.listPools(c.var.caller, c.req.valid("query").namespace).map(viewOfPool)),
        200,
      ),
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxpools/{name}",
      summary: "Get a pool.",
      request: { params, query: inNamespace },
      responses: replies({ 200: json(poolView) }),
    },
    async (c) => {
      const { namespace } = c.req.valid("query");
      return c.json(
        viewOfPool(await catalog.pool(c.var.caller, namespace, c.req.valid("param").name)),
        200,
      );
    },
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/sandbox-templates",
      summary: "List templates.",
      responses: replies({ 200: json(listOf(templateView)) }),
    },
    (c) => c.json(listed(catalog.listTemplates().map(viewOfTemplate)), 200),
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/sandbox-templates/{name}",
      summary: "Get a template.",
      request: { params },
      responses: replies({ 200: json(templateView) }),
    },
    (c) => c.json(viewOfTemplate(catalog.template(c.req.valid("param").name)), 200),
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/auth/whoami",
      summary: "Say whose key this is.",
      responses: replies({ 200: json(whoamiReply) }),
    },
    (c) => {
      const { caller } = c.var;
      const key = caller.role === "tenant" && {
        namespace: caller.namespace,
        keyId: caller.id,
        keyName: caller.name,
      };
      return c.json({ role: caller.role, namespace: "default", ...key }, 200);
    },
  );
}
