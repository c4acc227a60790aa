// An OpenID Connect provider: the authorization code flow, with PKCE.

import * as client from "openid-client";
import type { Identity, OidcSettings } from "./protocol.ts";

const TIMEOUT_SECONDS = 10;
const REDISCOVER_MS = 3_600_000;
const MAX_NAME = 253;

export interface Checks {
  readonly state: string;
  readonly nonce: string;
  readonly verifier: string;
}

export class Provider {
  #discovery: { result: Promise<client.Configuration>; at: number } | undefined;

  constructor(readonly settings: OidcSettings) {}

  /** `isAfresh` has the provider ask who the user is, also if it knows. */
  async authorizationUrl({ state, nonce, verifier }: Checks, isAfresh: boolean): Promise<URL> {
    return client.buildAuthorizationUrl(await this.#configuration(), {
      redirect_uri: this.settings.redirectUrl,
      scope: [...new Set(["openid", ...this.settings.scopes])].join(" "),
      code_challenge: await client.calculatePKCECodeChallenge(verifier),
      code_challenge_method: "S256",
      state,
      nonce,
      ...(isAfresh && { prompt: "login" }),
    });
  }

  /** Who logged in, or else why nobody did, in words for the user. Faults are thrown. */
  async identify(answer: URLSearchParams, checks: Checks): Promise<Identity | string> {
    const { redirectUrl, usernameClaim, groupsClaim } = this.settings;
    const refusal = answer.get("error");
    if (refusal) return `The provider answered ${refusal.slice(0, 100)}.`;
    const config = await this.#configuration();
    const tokens = await client
      .authorizationCodeGrant(config, new URL(`${redirectUrl}?${answer}`), {
        expectedState: checks.state,
        expectedNonce: checks.nonce,
        pkceCodeVerifier: checks.verifier,
      })
      .catch(explain);
    const ofToken = tokens.claims();
    if (!ofToken) throw new Error("the provider sent no ID token");
    const hasName = usernameClaim in ofToken;
    if ((hasName && groupsClaim in ofToken) || !config.serverMetadata().userinfo_endpoint)
      return identityIn(ofToken, this.settings);
    // Some providers keep claims for this endpoint, and others refuse it to a client like ours.
    const more = await client
      .fetchUserInfo(config, tokens.access_token, ofToken.sub)
      .catch((error: unknown) => (hasName ? {} : explain(error)));
    return identityIn({ ...more, ...ofToken }, this.settings);
  }

  #configuration(): Promise<client.Configuration> {
    if (!this.#discovery || performance.now() - this.#discovery.at > REDISCOVER_MS) {
      const result = discover(this.settings);
      this.#discovery = { result, at: performance.now() };
      result.catch(() => {
        this.#discovery = undefined;
      });
    }
    return this.#discovery.result;
  }
}

function discover({ issuer, clientId, clientSecret, ca }: OidcSettings) {
  const authenticate: client.ClientAuth = (server, ...rest) => {
    const takesPost = server.token_endpoint_auth_methods_supported?.includes("client_secret_post");
    const withSecret = takesPost ? client.ClientSecretPost : client.ClientSecretBasic;
    return (clientSecret ? withSecret(clientSecret) : client.None())(server, ...rest);
  };
  return client.discovery(new URL(issuer), clientId, undefined, authenticate, {
    timeout: TIMEOUT_SECONDS,
    // The config file allows plain HTTP on loopback only.
    execute: issuer.startsWith("http:") ? [client.allowInsecureRequests] : [],
    [client.customFetch]: (url, init) =>
      fetch(url, { ...(init as RequestInit), ...(ca && { tls: { ca } }) }),
  });
}

/** The library keeps the provider's own word, such as `invalid_client`, out of its message. */
function explain(error: unknown): never {
  if (error instanceof client.ResponseBodyError)
    throw new Error(`the provider answered ${error.error}: ${error.error_description ?? ""}`);
  if (error instanceof client.WWWAuthenticateChallengeError)
    throw new Error("the provider refused davit's client id, its secret or its token");
  // A cause may be the provider's whole answer, with its tokens.
  if (error instanceof Error && !(error.cause instanceof Error)) throw new Error(error.message);
  throw error;
}

export function identityIn(
  claims: Readonly<Record<string, unknown>>,
  { usernameClaim, groupsClaim }: Pick<OidcSettings, "usernameClaim" | "groupsClaim">,
): Identity | string {
  const user = claims[usernameClaim];
  if (typeof user !== "string" || user === "" || user.length > MAX_NAME)
    return `The provider gave no usable claim "${usernameClaim}".`;
  // As Kubernetes has it: a provider that says nothing is taken to have checked.
  if (usernameClaim === "email" && String(claims.email_verified ?? true) !== "true")
    return `The provider has not verified the address ${user}.`;
  return { user, groups: [claims[groupsClaim]].flat().filter((it) => typeof it === "string") };
}
