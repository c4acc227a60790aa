// One host behind the login: who is admitted, which Pod is next, and when it was last used.

import type { Destination } from "../gateway/dispatcher.ts";
import { cookiesIn, setCookieLine, workloadCookieLine } from "./cookies.ts";
import { type Identity, type Site, standsFor } from "./protocol.ts";
import { type Expiring, seal, unseal } from "./seal.ts";

const MAX_VERIFIED = 64;

type Session = Identity & Expiring;

/** What a Cookie header that holds an owner's session comes to. */
export interface Admission extends Expiring {
  readonly cookieLine: string;
}

export type PodTarget = Pick<Destination, "sandbox" | "target">;

export class SiteState {
  #site: Site;
  #key: string;
  #lastActive: number;
  /** By Pod. An entry lasts as long as its Pod, as open connections note their use on it. */
  #pods = new Map<string, PodTarget>();
  #ready: PodTarget[] = [];
  #turn = 0;
  /** Spares a MAC per request. Only owners' headers enter, so strangers cannot grow it. */
  readonly #verified = new Map<string, Admission>();

  /** It may have been in use until `now`, for all that this thread knows. */
  constructor(
    site: Site,
    key: string,
    now: number,
    readonly closePod: (uid: string) => void,
  ) {
    this.#site = site;
    this.#key = key;
    this.#lastActive = now;
    this.update(site, key);
  }

  get site(): Site {
    return this.#site;
  }

  get lastActive(): number {
    const ofPods = [...this.#pods.values()].map(({ sandbox }) => sandbox.lastActive);
    return Math.max(this.#lastActive, ...ofPods);
  }

  /** Connections do not say whose they are, so all are closed when someone loses their right. */
  update(site: Site, key: string): void {
    const isRevoked =
      key !== this.#key ||
      site.workspace.uid !== this.#site.workspace.uid ||
      this.#site.owners.some((old) => !site.owners.some((it) => Bun.deepEquals(it, old)));
    const before = this.#pods;
    this.#lastActive = this.lastActive;
    this.#site = site;
    this.#key = key;
    this.#verified.clear();
    this.#pods = new Map();
    this.#ready = [];
    for (const { uid: pod, ip, port, isReady } of site.pods) {
      const uid = `${site.origin} ${pod} ${ip} ${port}`;
      const entry = before.get(uid) ?? { sandbox: { uid, ip, lastActive: 0 }, target: { port } };
      this.#pods.set(uid, entry);
      if (isReady && site.state === "running") this.#ready.push(entry);
    }
    for (const [uid, { sandbox }] of before) {
      if (!isRevoked && this.#pods.has(uid)) continue;
      this.closePod(uid);
      this.markActive(sandbox.lastActive);
    }
  }

  close(): void {
    this.update({ ...this.#site, pods: [] }, this.#key);
  }

  markActive(now: number): void {
    if (now > this.#lastActive) this.#lastActive = now;
  }

  nextPod(): PodTarget | undefined {
    this.#turn = this.#turn + 1 < this.#ready.length ? this.#turn + 1 : 0;
    return this.#ready[this.#turn];
  }

  isOwner(identity: Identity): boolean {
    return this.#site.owners.some((owner) => standsFor(owner, identity));
  }

  admit(cookies: string | undefined, now: number): Admission | undefined {
    if (cookies === undefined) return undefined;
    const known = this.#verified.get(cookies);
    if (known && known.expires > now) return known;
    const session = cookiesIn(cookies, "session", this.#site.origin)
      .map((sealed) => unseal<Session>(this.#key, this.#scope, sealed, now))
      .find((it) => it && this.isOwner(it));
    if (!session) return undefined;
    const admission = { expires: session.expires, cookieLine: workloadCookieLine(cookies) };
    if (this.#verified.size >= MAX_VERIFIED) this.#verified.clear();
    this.#verified.set(cookies, admission);
    return admission;
  }

  /** The header line that gives a session. Of a user's many groups, a cookie holds those that count. */
  sessionLine(identity: Identity, now: number, ms: number): string {
    const groups = this.#site.owners
      .filter((owner) => owner.kind === "Group" && standsFor(owner, identity))
      .map(({ name }) => name)
      .slice(0, 4);
    const session = { user: identity.user, groups, expires: now + ms };
    return setCookieLine("session", this.#site.origin, seal(this.#key, this.#scope, session), ms);
  }

  /** With the UID, a session does not open the next workspace of the same name. */
  get #scope(): string[] {
    return ["session", this.#site.origin, this.#site.workspace.uid];
  }
}
