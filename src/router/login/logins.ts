// How a browser comes by a session: from a provider, or with a link from the CLI.
//
// A provider knows one redirect URL, and a cookie belongs to one workspace's host. So the shared
// callback only passes the provider's answer on to the host that asked. There the code is exchanged,
// with a PKCE verifier that derives from that host and from the browser's own cookie: it is of no
// use on another host or in another browser. No replica remembers anything between the steps.

import { randomHex } from "../../lib/digest.ts";
import { messageWithCauses } from "../../lib/errors.ts";
import { matchesSecret } from "../decision/keyring.ts";
import type { Rejection } from "../decision/rejection.ts";
import { COOKIE, type Headers } from "../gateway/heads.ts";
import { cookiesIn, setCookieLine } from "./cookies.ts";
import type { Checks, Provider } from "./oidc.ts";
import { type Page, page, redirect } from "./pages.ts";
import {
  CALLBACK_PATH,
  type Identity,
  LINK_PATH,
  LOGIN_PATH,
  LOGOUT_PATH,
  type LoginMainCalls,
  type LoginSettings,
  OWN_PATHS,
} from "./protocol.ts";
import { type Expiring, macOf, seal, unseal } from "./seal.ts";
import type { SiteState } from "./site.ts";

const FINISH_PATH = `${OWN_PATHS}finish`;
const ATTEMPT_MS = 15 * 60_000;
/** It goes into the provider's URL. A longer one leads to the workspace's first page. */
const MAX_RETURN_PATH = 1024;
const BROWSER_ID = /^[0-9a-f]{32}$/;
const LOG_EVERY_MS = 1000;

/** The OAuth `state`. */
interface Attempt extends Expiring {
  readonly host: string;
  readonly path: string;
  readonly salt: string;
  /** A MAC of the browser's `login` cookie. */
  readonly browser: string;
}

interface Visit<State = SiteState> {
  readonly state: State;
  readonly path: string;
  readonly headers: Headers;
  readonly key: string;
}

const NOT_FOUND = page(404, { title: "Not found", text: "No workspace has this address." });

export class Logins {
  #provider: Promise<Provider> | undefined;
  #quietUntil = 0;

  constructor(
    readonly settings: LoginSettings,
    readonly main: LoginMainCalls,
    readonly siteAt: (host: string) => SiteState | undefined,
  ) {}

  /** For a request with no owner's session. Only a page can follow a redirect to a provider. */
  async challenge(visit: Visit, method: string): Promise<Rejection> {
    const isPage = method === "GET" && visit.headers.named("accept")?.includes("text/html");
    if (this.settings.oidc && isPage) return this.#begin(visit, false);
    return this.#offer(401, visit, "Log in", "Only its owners can open this workspace.");
  }

  /** For davit's own paths. */
  async answer({ state, ...rest }: Visit<SiteState | undefined>): Promise<Rejection> {
    const { pathname, searchParams: query } = new URL(`http://host${rest.path}`);
    const { oidc } = this.settings;
    if (oidc && pathname === CALLBACK_PATH) return this.#passOn(query, rest.key);
    if (!state) return NOT_FOUND;
    const visit = { ...rest, state };
    if (oidc && pathname === LOGIN_PATH) return this.#begin({ ...visit, path: "/" }, true);
    if (oidc && pathname === FINISH_PATH) return this.#finish(visit, query);
    if (!oidc && pathname === LINK_PATH) return this.#redeem(visit, query.get("ticket") ?? "");
    if (pathname !== LOGOUT_PATH) return NOT_FOUND;
    const lines = setCookieLine("session", state.site.origin, "", 0);
    return this.#offer(200, visit, "Logged out", "This browser's session has ended.", { lines });
  }

  failure(error: unknown): Rejection {
    this.#warn({ problem: messageWithCauses(error).slice(0, 1000) }, "A login failed");
    const text = "The login could not be completed. Try again; davit's log has the cause.";
    return page(502, { title: "Login failed", text, link: { label: "Try again", path: "/" } });
  }

  async #begin({ state, path, headers, key }: Visit, isAfresh: boolean): Promise<Rejection> {
    const { origin } = state.site;
    // Tabs that log in at once must share the cookie, or the last would undo the others.
    const known = cookiesIn(headers.withRole(COOKIE), "login", origin);
    const browser = known.find((it) => BROWSER_ID.test(it)) ?? randomHex(16);
    const attempt: Attempt = {
      host: new URL(origin).hostname,
      path: path.length > MAX_RETURN_PATH ? "/" : path,
      salt: randomHex(16),
      browser: macOf(key, "browser", browser),
      expires: Date.now() + ATTEMPT_MS,
    };
    const checks = checksOf(key, seal(key, ["attempt"], attempt), browser);
    const to = await (await this.#connect()).authorizationUrl(checks, isAfresh);
    return redirect(to, setCookieLine("login", origin, browser, ATTEMPT_MS));
  }

  #passOn(query: URLSearchParams, key: string): Rejection {
    const attempt = unseal<Attempt>(key, ["attempt"], query.get("state") ?? "", Date.now());
    const site = attempt && this.siteAt(attempt.host)?.site;
    if (site) return redirect(new URL(`${site.origin}${FINISH_PATH}?${query}`));
    return page(400, { title: "Login expired", text: "Open the workspace's address again." });
  }

  async #finish(visit: Visit, query: URLSearchParams): Promise<Rejection> {
    const { state, headers, key } = visit;
    const sealed = query.get("state") ?? "";
    const attempt = unseal<Attempt>(key, ["attempt"], sealed, Date.now());
    const browser = cookiesIn(headers.withRole(COOKIE), "login", state.site.origin).find((it) =>
      matchesSecret(attempt?.browser, macOf(key, "browser", it)),
    );
    if (!attempt || !browser || this.siteAt(attempt.host) !== state)
      return this.#offer(400, visit, "Login expired", "It was begun elsewhere, or too long ago.");
    const provider = await this.#connect();
    const outcome = await provider.identify(query, checksOf(key, sealed, browser));
    if (typeof outcome === "string") return this.#offer(403, visit, "Login refused", outcome);
    return this.#admit(visit, outcome, attempt.path);
  }

  async #redeem(visit: Visit, ticket: string): Promise<Rejection> {
    const identity = await this.main.redeem(visit.state.site.workspace, ticket);
    if (identity) return this.#admit(visit, identity, "/");
    return this.#offer(401, visit, "Link expired", "A link works once, and for five minutes.");
  }

  #admit(visit: Visit, identity: Identity, path: string): Rejection {
    const { state } = visit;
    const { origin, workspace } = state.site;
    const fields = { object: `${workspace.namespace}/${workspace.name}`, user: identity.user };
    if (!state.isOwner(identity)) {
      this.#warn(fields, "Refused a login by someone who is not an owner");
      const text = `${identity.user} is not an owner of this workspace.`;
      return this.#offer(403, visit, "Not an owner", text);
    }
    this.main.log("info", fields, "An owner logged in");
    const line = state.sessionLine(identity, Date.now(), this.settings.sessionMs);
    return redirect(new URL(origin + path), line);
  }

  /** A page that says how to log in. It names no namespace, since a stranger may be reading. */
  #offer(status: number, { state }: Visit, title: string, text: string, more?: Partial<Page>) {
    const how = this.settings.oidc
      ? { link: { label: "Log in", path: LOGIN_PATH } }
      : { command: `davit workspace login ${state.site.workspace.name}` };
    return page(status, { title, text, ...how, ...more });
  }

  /** Anyone can cause these, so they are thinned out. */
  #warn(fields: object, message: string): void {
    if (performance.now() < this.#quietUntil) return;
    this.#quietUntil = performance.now() + LOG_EVERY_MS;
    this.main.log("warn", fields, message);
  }

  #connect(): Promise<Provider> {
    const { oidc } = this.settings;
    if (!oidc) throw new Error("no provider is configured");
    this.#provider ??= import("./oidc.ts").then(({ Provider }) => new Provider(oidc));
    return this.#provider;
  }
}

function checksOf(key: string, state: string, browser: string): Checks {
  const derived = (purpose: string) => macOf(key, purpose, state, browser);
  return { state, verifier: derived("verifier"), nonce: derived("nonce") };
}
