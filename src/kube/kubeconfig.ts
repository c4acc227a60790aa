// Reads kubeconfig text as kubectl does. The client library ignores `tokenFile`, refuses files
// that repeat a name, and falls back to a local port when it finds nothing.

import { dirname, resolve } from "node:path";
import { z } from "zod";
import { parseDocuments } from "../lib/documents.ts";
import { decodeText } from "../lib/user-files.ts";

const text = z.string().optional();

const cluster = z.looseObject({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": z.boolean().optional(),
  "tls-server-name": text,
  "proxy-url": text,
  extensions: z.array(z.object({ name: text, extension: z.unknown().optional() })).optional(),
});

const execPlugin = z.looseObject({
  apiVersion: text,
  command: z.string().default(""),
  args: z.array(z.string()).optional(),
  env: z.array(z.object({ name: z.string(), value: z.string().default("") })).optional(),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: z.boolean().optional(),
});

const user = z.looseObject({
  token: text,
  tokenFile: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  as: text,
  "as-uid": text,
  "as-groups": z.array(z.string()).optional(),
  "as-user-extra": z.record(z.string(), z.array(z.string())).optional(),
  exec: execPlugin.optional(),
  "auth-provider": z.looseObject({}).optional(),
});

const context = z.object({ cluster: text, user: text, namespace: text });

const entryName = z.string().default("");

/** Only the entries that are used must be complete. */
const kubeconfig = z.object({
  "current-context": text,
  clusters: z.array(z.object({ name: entryName, cluster: cluster.prefault({}) })).optional(),
  users: z.array(z.object({ name: entryName, user: user.prefault({}) })).optional(),
  contexts: z.array(z.object({ name: entryName, context: context.prefault({}) })).optional(),
});

export type Kubeconfig = z.infer<typeof kubeconfig>;
export type ExecPlugin = z.infer<typeof execPlugin>;

/** What one context of a kubeconfig names. */
export interface Login {
  readonly cluster: z.infer<typeof cluster> & { server: string };
  readonly user: z.infer<typeof user>;
  readonly namespace: string;
}

/** With `file`, relative paths are taken from its folder. Errors never quote the text. */
export function parseKubeconfig(bytes: Uint8Array, file?: string): Kubeconfig {
  const [document] = parseDocuments(decodeText(bytes, "line"), "line", { isSecret: true });
  const parsed = kubeconfig.safeParse(withoutNulls(document?.value ?? {}));
  if (!parsed.success) {
    throw new Error(`it is not a kubeconfig (at "${parsed.error.issues[0]?.path.join(".")}")`);
  }
  if (file) anchorPaths(parsed.data, dirname(file));
  return parsed.data;
}

/** To kubectl, null is the same as left out. */
function withoutNulls(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value), (_key, item: unknown) => item ?? undefined);
}

function anchorPaths(config: Kubeconfig, folder: string): void {
  for (const { cluster } of config.clusters ?? []) {
    cluster["certificate-authority"] &&= resolve(folder, cluster["certificate-authority"]);
  }
  for (const { user } of config.users ?? []) {
    for (const key of ["tokenFile", "client-certificate", "client-key"] as const) {
      user[key] &&= resolve(folder, user[key]);
    }
    if (user.exec?.command.includes("/")) user.exec.command = resolve(folder, user.exec.command);
  }
}

/** Of several files, the first that has a name wins. */
export function selectLogin(configs: readonly Kubeconfig[], contextName?: string): Login {
  const name = contextName ?? configs.map((c) => c["current-context"]).find(Boolean);
  if (!name) throw new Error("it has no current-context");
  const { context } = named(
    configs.flatMap((c) => c.contexts ?? []),
    "context",
    name,
  );
  const { cluster } = named(
    configs.flatMap((c) => c.clusters ?? []),
    "cluster",
    context.cluster ?? "",
  );
  const { server } = cluster;
  if (!server) throw new Error(`its cluster "${context.cluster}" has no server`);
  const users = configs.flatMap((c) => c.users ?? []);
  const user = context.user ? named(users, "user", context.user).user : undefined;
  return {
    cluster: { ...cluster, server },
    user: user ?? {},
    namespace: context.namespace || "default",
  };
}

function named<T extends { name: string }>(entries: T[], what: string, name: string): T {
  const found = entries.find((entry) => entry.name === name);
  if (!found) throw new Error(`it has no ${what} named "${name}"`);
  return found;
}
