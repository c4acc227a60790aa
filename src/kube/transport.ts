// One HTTP request to an API server.
import { backoffMs, sleep } from "../lib/backoff.ts";
import { CredentialCache, type Credentials } from "./credentials.ts";
import type { Login } from "./kubeconfig.ts";

const REQUEST_TIMEOUT_MS = 30_000;
const MAX_RETRIES = 8;

/** The API server's refusal. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

export type Query = Record<string, string | number | boolean | readonly string[] | undefined>;

export interface ApiRequest {
  readonly method?: string;
  readonly path: string;
  readonly query?: Query;
  readonly accept?: string | undefined;
  readonly contentType?: string;
  readonly body?: unknown;
  readonly signal?: AbortSignal | undefined;
  /** Covers the body too. `false` is for a stream, whose reader keeps a deadline of its own. */
  readonly timeoutMs?: number | false | undefined;
  /** Runs before each attempt, and stops it by throwing. */
  readonly guard?: (() => void) | undefined;
}

export type RequestObserver = (method: string, status: string, host: string) => void;

export class Transport {
  readonly server: string;
  readonly #host: string;
  readonly #credentials: CredentialCache;
  readonly #session: Bun.FetchSession;
  readonly #observe: RequestObserver | undefined;

  constructor(login: Login, observe?: RequestObserver) {
    this.server = login.cluster.server.replace(/\/+$/, "");
    this.#host = new URL(this.server).host;
    this.#credentials = new CredentialCache(login);
    this.#session = new Bun.FetchSession({ proxy: login.cluster["proxy-url"] });
    this.#observe = observe;
  }

  credentials(): Promise<Credentials> {
    return this.#credentials.get();
  }

  urlOf(path: string, query: Query = {}): string {
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query)) {
      for (const item of [value ?? []].flat()) search.append(name, String(item));
    }
    return `${this.server}${path}${search.size > 0 ? `?${search}` : ""}`;
  }

  /** Resolves with a 2xx reply. It repeats only a request that the server says it did not run. */
  async send(request: ApiRequest): Promise<Response> {
    for (let attempt = 1; ; attempt++) {
      const response = await this.#attempt(request);
      if (response.ok) return response;
      const error = await refusalOf(response);
      const retryAfter = Number(response.headers.get("retry-after"));
      if (response.status === 401 && attempt === 1) {
        this.#credentials.forget();
      } else if (response.status === 429 && attempt <= MAX_RETRIES) {
        await sleep(
          Math.min(retryAfter * 1000, 10_000) || backoffMs(attempt, 100, 5000),
          request.signal,
        );
      } else {
        throw error;
      }
    }
  }

  close(): void {
    this.#session.close();
  }

  async #attempt(request: ApiRequest): Promise<Response> {
    const { method = "GET", body, timeoutMs = REQUEST_TIMEOUT_MS } = request;
    const { authorization, tls } = await this.#credentials.get();
    request.signal?.throwIfAborted();
    request.guard?.();
    const headers: Record<string, string> = {
      accept: request.accept ?? "application/json",
      "user-agent": "davit",
    };
    if (authorization) headers.authorization = authorization;
    if (body !== undefined) headers["content-type"] = request.contentType ?? "application/json";
    const signals = [request.signal ?? [], timeoutMs ? AbortSignal.timeout(timeoutMs) : []].flat();
    try {
      const response = await this.#session.fetch(this.urlOf(request.path, request.query), {
        method,
        headers,
        body: body === undefined ? undefined : encode(body),
        signal: signals.length > 1 ? AbortSignal.any(signals) : signals[0],
        redirect: "manual",
        timeout: false,
        tls,
      });
      this.#observe?.(method, String(response.status), this.#host);
      return response;
    } catch (cause) {
      request.signal?.throwIfAborted();
      this.#observe?.(method, "<error>", this.#host);
      const { code, message } = cause as NodeJS.ErrnoException;
      const why = typeof code === "string" ? code : message;
      throw new Error(`cannot reach the API server at ${this.server}: ${why}`, { cause });
    }
  }
}

/** The server reads an apply as YAML, which refuses these characters or takes them for line ends. */
function encode(body: unknown): string {
  return JSON.stringify(body).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

async function refusalOf(response: Response): Promise<ApiError> {
  const body = await response.text().catch(() => "");
  try {
    const { reason = "", message } = JSON.parse(body) as { reason?: string; message?: string };
    if (message) return new ApiError(response.status, reason, message);
  } catch {
    // A proxy, or a path that no API serves, answers in plain text.
  }
  const said = body.trim().slice(0, 200);
  return new ApiError(response.status, "", `the API server answered ${response.status} ${said}`);
}
