// Where the keys to an S3 bucket come from: a Secret, or a web-identity token that STS exchanges.

import { Secrets, secretValue } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Ref } from "../kube/resource.ts";
import type { S3Settings } from "../runtime/config/object-store.ts";
import { type Config, readSettingFile } from "../runtime/config/schema.ts";
import { StoreError } from "./store.ts";

const STS_TIMEOUT_MS = 15_000;

export type S3Keys = Pick<Bun.S3Options, "accessKeyId" | "secretAccessKey" | "sessionToken">;

export async function s3Keys(
  settings: S3Settings,
  config: Config,
  kube: KubeClient,
): Promise<S3Keys> {
  const { credentialsSecret: name, webIdentity, region } = settings;
  if (name) return keysInSecret(kube, { namespace: config.namespace, name });
  const {
    roleArn = process.env.AWS_ROLE_ARN,
    tokenFile = process.env.AWS_WEB_IDENTITY_TOKEN_FILE,
    endpoint = `https://sts.${region}.amazonaws.com`,
  } = webIdentity ?? {};
  if (roleArn && tokenFile)
    return assumeRole(endpoint, roleArn, readSettingFile(config, tokenFile));
  throw new StoreError(
    "The object store has no keys: set objectStore.s3.credentialsSecret or objectStore.s3.webIdentity.",
  );
}

async function keysInSecret(kube: KubeClient, ref: Ref): Promise<S3Keys> {
  const secret = await kube.get(Secrets, ref);
  const [accessKeyId, secretAccessKey, sessionToken] = [
    "ACCESS_KEY_ID",
    "SECRET_ACCESS_KEY",
    "SESSION_TOKEN",
  ].map((key) => secret && secretValue(secret, `AWS_${key}`)?.toString().trim());
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken };
  throw new StoreError(
    `The object store has no keys: the Secret ${ref.name} must hold AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.`,
  );
}

async function assumeRole(endpoint: string, roleArn: string, token: string): Promise<S3Keys> {
  const reply = await fetch(endpoint, {
    method: "POST",
    body: new URLSearchParams({
      Action: "AssumeRoleWithWebIdentity",
      Version: "2011-06-15",
      RoleArn: roleArn,
      RoleSessionName: "davit",
      WebIdentityToken: token.trim(),
    }),
    redirect: "error",
    signal: AbortSignal.timeout(STS_TIMEOUT_MS),
  });
  const xml = await reply.text();
  // None of these values can hold a character that XML escapes.
  const [accessKeyId, secretAccessKey, sessionToken, code = reply.status] = [
    "AccessKeyId",
    "SecretAccessKey",
    "SessionToken",
    "Code",
  ].map((element) => new RegExp(`<${element}>([^<]+)<`).exec(xml)?.[1]);
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken };
  throw new StoreError(
    `The object store has no keys: STS refused the web-identity token (${code}).`,
  );
}
