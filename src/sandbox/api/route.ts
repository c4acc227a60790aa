// A route of either API, as data: the server and the OpenAPI document are both made from it.
import type { Context as HonoContext } from "hono";
import { z } from "zod";
import { formatProblems, validate } from "../../lib/validation.ts";
import type { Claimer } from "../claim/claimer.ts";
import type { Caller } from "../keys/key-store.ts";
import { Refusal } from "../refusal.ts";
import type { Services } from "../services.ts";

export interface Api extends Services {
  readonly claimer: Claimer;
  /** Aborts when requests that are still open must end, because this replica stops. */
  readonly closing: AbortSignal;
}

export type Http = HonoContext<{ Bindings: { server: Bun.Server<unknown> } }>;

export interface Call<Body = unknown, Query = unknown> {
  readonly api: Api;
  readonly http: Http;
  readonly caller: Caller;
  /** The digest of the caller's key, for checking later that it still holds. */
  readonly keyHash: string;
  readonly body: Body;
  readonly query: Query;
  /** The path's one parameter, if it has one. */
  readonly name: string;
  /** Aborts when the caller hangs up or this replica stops. */
  readonly signal: AbortSignal;
}

export interface Route<Body = unknown, Query = unknown, Reply = unknown> {
  readonly method: "GET" | "POST" | "PUT" | "DELETE";
  /** With at most one parameter, written `:name`. */
  readonly path: string;
  readonly summary: string;
  /** Default 200. */
  readonly status?: 101 | 200 | 201 | 202 | 204;
  readonly body?: z.ZodType<Body>;
  readonly query?: z.ZodType<Query>;
  readonly reply?: z.ZodType<Reply>;
  /** For a caller that has no key header: gives the digest of the key that it acts for. */
  keyHashOf?(api: Api, http: Http): Promise<string | undefined>;
  handle(call: Call<Body, Query>): Promise<NoInfer<Reply> | Response> | NoInfer<Reply> | Response;
}

/** Infers the handler's types from the schemas. */
export function route<Body = undefined, Query = undefined, Reply = void>(
  definition: Route<Body, Query, Reply>,
): Route {
  return definition as Route;
}

export function parseInput<T>(schema: z.ZodType<T>, input: unknown): T {
  const result = validate(schema, input);
  if (result.ok) return result.value;
  throw new Refusal(
    400,
    "INVALID_REQUEST",
    formatProblems(result.problems.slice(0, 10)).slice(0, 2000),
  );
}

/** A map of text whose JSON may take up to `maxKiB`. */
export function boundedText(
  maxKiB: number,
  key: z.ZodString = z.string(),
  value: z.ZodString = z.string(),
) {
  return z
    .record(key, value)
    .refine(
      (map) => Buffer.byteLength(JSON.stringify(map)) <= maxKiB * 1024,
      `must be at most ${maxKiB} KiB`,
    );
}

const noNul = /^[^\0]*$/;

export const metadata = boundedText(32);
export const envVars = boundedText(
  512,
  z.string().regex(/^[^=\0]+$/, "is not the name of a variable"),
  z.string().max(100_000).regex(noNul, "must not hold a NUL character"),
);

export function wholeNumber(min: number, max: number) {
  return z.coerce.number<string>().pipe(z.int().min(min).max(max));
}
