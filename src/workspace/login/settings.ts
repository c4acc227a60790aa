// The `workspace.login` section of the config file.

import { z } from "zod";
import { CALLBACK_PATH } from "../../router/login/protocol.ts";
import { durationAtLeast } from "../../runtime/config/schema.ts";
import { duration } from "../../runtime/kinds/fields.ts";

const name = z.string().min(1).max(1024);

function isIssuer(text: string): boolean {
  const url = URL.parse(text);
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url?.hostname ?? "");
  return url?.protocol === "https:" || (url?.protocol === "http:" && isLoopback);
}

function isRedirectUrl(text: string): boolean {
  return /^https?:/.test(text) && text === `${URL.parse(text)?.origin}${CALLBACK_PATH}`;
}

const oidc = z.strictObject({
  issuer: name
    .refine(isIssuer, "must be an https URL, or an http one on loopback")
    .describe("The provider's issuer URL."),
  clientId: name.describe("davit's client at the provider."),
  clientSecretFile: name.optional().describe("Holds its secret. Leave it out for a public client."),
  redirectUrl: name
    .refine(isRedirectUrl, `must be like https://login.ws.example.com${CALLBACK_PATH}`)
    .describe(`As registered with the provider: a host of the Gateway, then ${CALLBACK_PATH}.`),
  scopes: z.array(name).max(32).default(["email"]).describe("Asked for besides openid."),
  usernameClaim: name.default("email").describe("Compared with owners of the kind User."),
  groupsClaim: name.default("groups").describe("Compared with owners of the kind Group."),
  caFile: name.optional().describe("The provider's CA. Default: the system's."),
});

export const loginSettings = z.strictObject({
  oidc: oidc
    .optional()
    .describe("An OpenID Connect provider. Without one, owners log in with a link from the CLI."),
  sessionLifetime: durationAtLeast("1m").default("12h").describe("How long a login lasts."),
  routerCidrs: z
    .array(z.union([z.cidrv4(), z.cidrv6()]))
    .max(32)
    .default([])
    .describe("Where davit connects from, if it runs outside the cluster. For NetworkPolicies."),
  shutdownDelay: duration
    .default("0s")
    .describe("How long a stopping replica goes on accepting requests. An install sets it."),
});

export type LoginSettings = z.output<typeof loginSettings>;
