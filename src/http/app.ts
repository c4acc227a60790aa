// What davit's JSON APIs have in common, on Hono's own middleware and validation.

import { OpenAPIHono } from "@hono/zod-openapi";
import { bodyLimit } from "hono/body-limit";
import { every } from "hono/combine";
import { createMiddleware } from "hono/factory";
import { z } from "zod";
import { formatProblems, problemsOfIssue } from "../lib/validation.ts";
import { RequestError } from "./errors.ts";
import type { Caller, KeyStore } from "./keys/key-store.ts";

const MAX_BODY_BYTES = 1024 * 1024;
const MAX_BODY_VALUES = 10_000;

export interface AppEnv {
  Bindings: {
    readonly server: Bun.Server<unknown>;
    /** As it arrived. Middleware may give the handlers another. */
    readonly request: Request;
    /** Aborts when requests that are still open must end, because this replica stops. */
    readonly closing: AbortSignal;
  };
  Variables: {
    caller: Caller;
    /** Aborts when the caller hangs up, or this replica stops. */
    signal: AbortSignal;
  };
}

export type App = OpenAPIHono<AppEnv>;

export function createApp(): App {
  return new OpenAPIHono<AppEnv>({
    defaultHook(result) {
      if (result.success) return;
      const problems = result.error.issues.slice(0, 10).flatMap(problemsOfIssue).slice(0, 10);
      throw new RequestError(400, "INVALID_REQUEST", formatProblems(problems).slice(0, 2000));
    },
  });
}

/** A caller is known from memory, so one with no key costs no request to the API server. */
export function requireKey(keys: KeyStore, headerToName: string) {
  return createMiddleware<AppEnv>((c, next) => {
    const key = c.req.header("agentbox-api-key") ?? c.req.header("x-api-key");
    const caller = key === undefined ? c.var.caller : keys.callerWith(key);
    const message = key
      ? "The API key is not valid."
      : `Send an API key in the header ${headerToName}.`;
    if (!caller) throw new RequestError(401, "UNAUTHENTICATED", message);
    c.set("caller", caller);
    return next();
  });
}

/** Reads the body within its limits. After that, a request may wait in silence as long as it likes. */
export const receiveBody = every(
  bodyLimit({
    maxSize: MAX_BODY_BYTES,
    onError() {
      throw new RequestError(413, "TOO_LARGE", "The body is larger than the limit of 1 MiB.");
    },
  }),
  createMiddleware<AppEnv>(async (c, next) => {
    const { server, request, closing } = c.env;
    const { url, method, headers } = c.req.raw;
    if (method === "POST" || method === "PUT") {
      // `curl -d` calls its JSON a form, and a client with nothing to say sends no body.
      const body = (await c.req.raw.text()) || "{}";
      requireFewValues(body);
      c.req.raw = new Request(url, { method, headers, body });
      c.req.raw.headers.set("content-type", "application/json");
    }
    server.timeout(request, 0);
    c.set("signal", AbortSignal.any([request.signal, closing]));
    await next();
  }),
);

/** Validation words a problem for each wrong value, and a small body can hold a great many. */
function requireFewValues(json: string): void {
  let [commas, isText] = [0, false];
  for (let i = 0; i < json.length; i++) {
    if (json[i] === "\\") i++;
    else if (json[i] === '"') isText = !isText;
    else if (json[i] === "," && !isText) commas++;
  }
  if (commas >= MAX_BODY_VALUES)
    throw new RequestError(400, "INVALID_REQUEST", "The body holds more than 10,000 values.");
}

export function json<Schema extends z.ZodType>(schema: Schema, description = "Success") {
  return { description, content: { "application/json": { schema } } };
}

export function jsonBody<Schema extends z.ZodType>(schema: Schema) {
  return { required: true, content: json(schema).content };
}

export function wholeNumber(min: number, max: number) {
  return z.coerce.number<string>().int().min(min).max(max);
}
