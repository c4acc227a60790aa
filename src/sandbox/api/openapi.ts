import { z } from "zod";
import { version } from "../../version.ts";
import type { Route } from "./route.ts";

const errorReply = z.object({ error: z.string(), errorCode: z.string() });

export function openApiDocument(routes: readonly Route[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes) {
    const path = route.path.replace(":name", "{name}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operationOf(route) };
  }
  return {
    openapi: "3.0.3",
    info: { title: "davit sandboxes", version },
    security: [{ apiKey: [] }],
    components: {
      securitySchemes: { apiKey: { type: "apiKey", in: "header", name: "AGENTBOX-API-KEY" } },
    },
    paths,
  };
}

function operationOf({ path, summary, status = 200, body, query, reply }: Route): object {
  const inPath = path.includes(":name")
    ? [{ name: "name", in: "path", required: true, schema: { type: "string" } }]
    : [];
  const inQuery = Object.entries((query && schemaOf(query, "output").properties) ?? {});
  return {
    summary,
    parameters: [...inPath, ...inQuery.map(([name, schema]) => ({ name, in: "query", schema }))],
    requestBody: body && { required: true, content: json(body) },
    responses: {
      [status]: { description: "Success", content: reply && json(reply) },
      default: { description: "A refusal", content: json(errorReply) },
    },
  };
}

function json(schema: z.ZodType): object {
  return { "application/json": { schema: schemaOf(schema, "input") } };
}

function schemaOf(schema: z.ZodType, io: "input" | "output") {
  return z.toJSONSchema(schema, { target: "openapi-3.0", io });
}
