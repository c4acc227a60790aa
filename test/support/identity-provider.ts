// A real OpenID Connect provider on loopback. Its form takes any name, and any password.
import { once } from "node:events";
import { createServer } from "node:https";
import Provider from "oidc-provider";
import { freePorts } from "./command.ts";

export const CLIENT = { client_id: "davit", client_secret: "a secret, with % and +" };

/** `claimsOf` adds to an account's verified address, which is its name. */
export async function startIdentityProvider(
  tls: { cert: string; key: string },
  redirectUrl: string,
  claimsOf: Record<string, object>,
) {
  const [port] = freePorts(1);
  const issuer = `https://127.0.0.1:${port}`;
  const provider = new Provider(issuer, {
    clients: [{ ...CLIENT, redirect_uris: [redirectUrl] }],
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    cookies: { keys: [crypto.randomUUID()] },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 3600 },
    pkce: { required: () => true },
    findAccount: (_context, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: sub, email_verified: true, ...claimsOf[sub] }),
    }),
  });
  const server = createServer(tls, provider.callback()).listen(port, "127.0.0.1");
  await once(server, "listening");
  return { issuer, stop: () => server.close().closeAllConnections() };
}
