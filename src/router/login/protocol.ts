// What the main thread tells the login thread, and the paths and names that others must know.

import type { ListenAddress } from "../protocol.ts";

/** On a workspace's host, davit answers all that is under this path. */
export const OWN_PATHS = "/.davit/";
export const LINK_PATH = `${OWN_PATHS}link`;
export const CALLBACK_PATH = `${OWN_PATHS}callback`;
export const LOGIN_PATH = `${OWN_PATHS}login`;
export const LOGOUT_PATH = `${OWN_PATHS}logout`;
/** The leader asks each replica here, by its address, how long its workspaces have been idle. */
export const IDLE_PATH = `${OWN_PATHS}idle`;

export interface Identity {
  readonly user: string;
  readonly groups: readonly string[];
}

export interface Subject {
  readonly kind: "User" | "Group";
  readonly name: string;
}

export function standsFor({ kind, name }: Subject, { user, groups }: Identity): boolean {
  return kind === "User" ? name === user : groups.includes(name);
}

export interface SitePod {
  readonly uid: string;
  readonly ip: string;
  readonly port: number;
  readonly isReady: boolean;
}

/** One HTTP endpoint of one workspace. */
export interface Site {
  readonly origin: string;
  readonly workspace: { readonly namespace: string; readonly name: string; readonly uid: string };
  readonly owners: readonly Subject[];
  /** The origins of all the workspace's endpoints, whose pages may call each other. */
  readonly siblings: readonly string[];
  /** A request starts one that is `asleep`, and never one that is `suspended`. */
  readonly state: "running" | "asleep" | "suspended";
  /** For the waiting page. */
  readonly progress: string;
  readonly pods: readonly SitePod[];
}

export interface OidcSettings {
  readonly issuer: string;
  readonly clientId: string;
  readonly clientSecret?: string | undefined;
  /** PEM text. */
  readonly ca?: string | undefined;
  readonly redirectUrl: string;
  readonly scopes: readonly string[];
  readonly usernameClaim: string;
  readonly groupsClaim: string;
}

export interface LoginSettings {
  readonly listen: ListenAddress;
  readonly sessionMs: number;
  /** With a provider, links are refused. */
  readonly oidc?: OidcSettings | undefined;
}

export interface LoginUpdate {
  /** By host name. Undefined takes a site away. */
  readonly sites: ReadonlyMap<string, Site | undefined>;
  /** Signs sessions. Without it, all is refused. */
  readonly key: string | undefined;
  /** When the sites stop counting as the truth, in epoch milliseconds. */
  readonly freshUntil: number;
}

/** Milliseconds since each workspace's last use, by its UID. Lengths of time need no common clock. */
export type IdleReport = Record<string, number>;

export interface LoginThreadCalls {
  /** The first call. It resolves with the port. */
  start(settings: LoginSettings, update: LoginUpdate): number;
  apply(update: LoginUpdate): void;
  drain(): Promise<void>;
}

export interface LoginMainCalls {
  /** Uses up a link's ticket, and says whose it was. */
  redeem(workspace: Site["workspace"], ticket: string): Promise<Identity | undefined>;
  wake(workspace: Site["workspace"]): void;
  /** A thread has no log of its own. */
  log(level: "info" | "warn" | "error", fields: object, message: string): void;
}
