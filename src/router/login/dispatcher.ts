// The decision behind every request to a workspace with a login.
//
// It fails closed: with no key, or a view that has not been confirmed lately, all is refused. The
// session is judged before the workspace's state, so a stranger learns nothing and starts nothing.

import { matchesSecret } from "../decision/keyring.ts";
import type { Rejection } from "../decision/rejection.ts";
import { AUTHORITY, PATH, type RequestHead } from "../decision/request-head.ts";
import type { Destination, Dispatcher } from "../gateway/dispatcher.ts";
import { COOKIE, type Headers } from "../gateway/heads.ts";
import type { Loss } from "../gateway/upstream.ts";
import { isCrossOrigin } from "./cross-origin.ts";
import { Logins } from "./logins.ts";
import { page, waitingPage } from "./pages.ts";
import {
  IDLE_PATH,
  type IdleReport,
  type LoginMainCalls,
  type LoginSettings,
  type LoginUpdate,
  OWN_PATHS,
} from "./protocol.ts";
import { idleTokenOf } from "./seal.ts";
import { SiteState } from "./site.ts";

/** Logins that wait for the provider or the API server. */
export const MAX_PENDING_LOGINS = 256;

interface Admitted extends Destination {
  readonly path: string;
  readonly cookieLine: string;
}

interface Later {
  readonly kind: "wait";
  run(): Promise<Rejection>;
}

export interface Connections {
  closePod(uid: string): void;
  markOpenStreams(): void;
}

const STALE = waitingPage("Not available", "davit has no current view of the cluster.");
const BUSY = waitingPage("Not available", "Too many logins are under way.");
const MALFORMED = page(400, { title: "Bad request", text: "Send one Host header, and a path." });
const UNKNOWN = page(404, { title: "Not found", text: "No workspace has this address." });
const CROSS_ORIGIN = page(403, {
  title: "Refused",
  text: "This request came from a page that is not the workspace's.",
});
const NOT_LISTENING = waitingPage("Starting", "The workspace is not listening on its port yet.");
const LOST = page(502, { title: "No answer", text: "The workspace gave no valid answer." });

export class LoginDispatcher implements Dispatcher<Admitted, Later> {
  readonly #sites = new Map<string, SiteState>();
  readonly #logins: Logins;
  #key: string | undefined;
  #freshUntil = 0;
  #pending = 0;

  constructor(
    settings: LoginSettings,
    readonly main: LoginMainCalls,
    readonly connections: Connections,
  ) {
    this.#logins = new Logins(settings, main, (host) => this.#sites.get(host));
  }

  apply({ sites, key, freshUntil }: LoginUpdate): void {
    // With no key nothing is admitted, so the empty one never signs.
    if (key !== this.#key) for (const it of this.#sites.values()) it.update(it.site, key ?? "");
    this.#key = key;
    this.#freshUntil = freshUntil;
    for (const [host, site] of sites) {
      const known = this.#sites.get(host);
      if (!site) {
        known?.close();
        this.#sites.delete(host);
      } else if (known) {
        known.update(site, key ?? "");
      } else {
        const closePod = (uid: string) => this.connections.closePod(uid);
        this.#sites.set(host, new SiteState(site, key ?? "", Date.now(), closePod));
      }
    }
  }

  route(head: RequestHead, headers: Headers, method: string): Admitted | Rejection | Later {
    const now = Date.now();
    const key = this.#key;
    const path = head.values[PATH] ?? "";
    const authority = head.values[AUTHORITY] ?? "";
    if (head.repeated === ":authority" || path[0] !== "/") return MALFORMED;
    if (key === undefined || now > this.#freshUntil) return STALE;
    const state = this.#sites.get(authority) ?? this.#sites.get(hostOf(authority));
    if (path === IDLE_PATH) return this.#report(headers, key);
    if (path.startsWith(OWN_PATHS))
      return this.#later(() => this.#logins.answer({ state, path, headers, key }));
    if (!state) return UNKNOWN;

    const admission = state.admit(headers.withRole(COOKIE), now);
    if (!admission)
      return this.#later(() => this.#logins.challenge({ state, path, headers, key }, method));
    if (isCrossOrigin(headers, method, state.site)) return CROSS_ORIGIN;
    state.markActive(now);
    const pod = state.nextPod();
    if (!pod) return this.#notRunning(state);
    const { cookieLine } = admission;
    return { kind: "forward", sandbox: pod.sandbox, target: pod.target, path, cookieLine };
  }

  wait(_head: RequestHead, { run }: Later, answer: (verdict: Rejection) => void): void {
    this.#pending++;
    void run()
      .catch((error: unknown) => this.#logins.failure(error))
      .then((verdict) => {
        this.#pending--;
        answer(verdict);
      });
  }

  requestText(method: string, headers: Headers, to: Admitted, more: string): string {
    return `${method} ${to.path} HTTP/1.1\r\n${headers.lines(1 << COOKIE)}${to.cookieLine}${more}\r\n`;
  }

  refusalFor(loss: Loss): Rejection {
    return loss === "refused" ? NOT_LISTENING : LOST;
  }

  #later(run: Later["run"]): Later | Rejection {
    return this.#pending < MAX_PENDING_LOGINS ? { kind: "wait", run } : BUSY;
  }

  #notRunning({ site: { state, workspace, progress } }: SiteState): Rejection {
    const { name, namespace } = workspace;
    if (state === "suspended")
      return page(503, {
        title: `${name} is stopped`,
        text: "It was stopped on purpose, so a request does not start it.",
        command: `davit workspace start ${name} -n ${namespace}`,
      });
    if (state === "asleep") this.main.wake(workspace);
    return waitingPage(`Starting ${name}`, `${progress} This page opens it when it is ready.`);
  }

  #report(headers: Headers, key: string): Rejection {
    if (!matchesSecret(headers.named("authorization"), `Bearer ${idleTokenOf(key)}`))
      return UNKNOWN;
    this.connections.markOpenStreams();
    const now = Date.now();
    const report: IdleReport = {};
    for (const { site, lastActive } of this.#sites.values()) {
      const { uid } = site.workspace;
      report[uid] = Math.min(report[uid] ?? Number.POSITIVE_INFINITY, now - lastActive);
    }
    return { kind: "refuse", status: 200, body: JSON.stringify(report) };
  }
}

function hostOf(authority: string): string {
  const colon = authority.indexOf(":");
  return (colon < 0 ? authority : authority.slice(0, colon)).toLowerCase();
}
