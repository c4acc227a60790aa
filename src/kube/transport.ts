// One HTTP request to an API server.
import type { Clock } from "../lib/clock.ts";
import { backoffMs, systemClock } from "../lib/clock.ts";
import { unicodeEscape } from "../lib/text.ts";
import { CredentialCache, type Credentials } from "./credentials.ts";
import type { Login } from "./kubeconfig.ts";

const REQUEST_TIMEOUT_MS = 30_000;
const MAX_RETRIES = 8;

/** The API server's answer, when it is not a success. */
export class ApiError extends Error {
  /** An earlier attempt ended in a server error, and may have taken effect all the same. */
  followsFault = false;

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

/** The request is invalid, forbidden or too large, so that sending it again will not help. */
export function isRefusal(error: unknown): error is ApiError {
  return hasStatus(error, 400, 403, 422) || isTooLarge(error);
}

/** etcd's own limit is lower than the API server's, and comes back as a 500. */
export function isTooLarge(error: unknown): boolean {
  const isEtcd = hasStatus(error, 500) && /too large|larger than max/.test(error.message);
  return isEtcd || hasStatus(error, 413);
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
  /** For a request to which 429 is an answer, and no sign of overload. */
  readonly noRetry?: boolean;
  /** Runs before each attempt, and stops it by throwing. */
  readonly guard?: (() => void) | undefined;
}

export type RequestObserver = (request: ApiRequest, status: string, host: string) => void;

export class Transport {
  readonly server: string;
  readonly #host: string;
  readonly #credentials: CredentialCache;
  readonly #session: Bun.FetchSession;
  readonly #observe: RequestObserver | undefined;

  constructor(
    login: Login,
    observe?: RequestObserver,
    readonly clock: Clock = systemClock,
  ) {
    this.server = login.cluster.server.replace(/\/+$/, "");
    this.#host = new URL(this.server).host;
    this.#credentials = new CredentialCache(login);
    this.#session = new Bun.FetchSession();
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

  /** Resolves with a 2xx reply. Like client-go, it repeats a request when the server asks for that. */
  async send(request: ApiRequest): Promise<Response> {
    let followsFault = false;
    for (let attempt = 1; ; attempt++) {
      const credentials = await this.#credentials.get();
      const response = await this.#attempt(request, credentials);
      if (response.ok) return response;
      const { status, headers } = response;
      const error = Object.assign(await errorOf(response), { followsFault });
      const isInvited = status === 429 || (status >= 500 && headers.has("retry-after"));
      if (status === 401 && attempt === 1) {
        this.#credentials.forget(credentials);
      } else if (isInvited && attempt <= MAX_RETRIES && !request.noRetry) {
        followsFault ||= status >= 500;
        const askedMs = Math.min(Number(headers.get("retry-after")) * 1000, 10_000);
        await this.clock.sleep(askedMs || backoffMs(attempt, 100, 5000), request.signal);
      } else {
        throw error;
      }
    }
  }

  close(): void {
    this.#session.close();
  }

  async #attempt(request: ApiRequest, credentials: Credentials): Promise<Response> {
    const { method = "GET", body, timeoutMs = REQUEST_TIMEOUT_MS } = request;
    request.signal?.throwIfAborted();
    request.guard?.();
    const headers: Record<string, string> = {
      ...credentials.headers,
      accept: request.accept ?? "application/json",
      "user-agent": "davit",
    };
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
        tls: credentials.tls,
        proxy: credentials.proxy,
      });
      this.#observe?.(request, String(response.status), this.#host);
      return response;
    } catch (cause) {
      request.signal?.throwIfAborted();
      this.#observe?.(request, "<error>", this.#host);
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
    unicodeEscape,
  );
}

async function errorOf(response: Response): Promise<ApiError> {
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
