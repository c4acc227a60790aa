// Runs a kubeconfig's `exec` plugin as kubectl does. The client library gives a plugin no terminal
// and hides what it says, so one that prompts for a code would hang.

import { isatty } from "node:tty";
import { z } from "zod";
import { systemClock } from "../lib/clock.ts";
import { UserError } from "../lib/errors.ts";
import type { ExecPlugin, Login } from "./kubeconfig.ts";

/** For a plugin that has nobody to wait for. */
const UNATTENDED_TIMEOUT_MS = 60_000;
const CLUSTER_EXTENSION = "client.authentication.k8s.io/exec";

const execCredential = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});

export interface Issued {
  readonly authorization?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly expiresAt: number;
}

export async function runExecPlugin(
  plugin: ExecPlugin,
  cluster: Login["cluster"],
  ca: string | undefined,
): Promise<Issued> {
  const { command, args = [], env = [], interactiveMode, installHint = "" } = plugin;
  const fault = (what: string) => new UserError(`the credential plugin ${command} ${what}`.trim());
  const interactive = interactiveMode !== "Never" && isatty(0);
  if (interactiveMode === "Always" && !interactive)
    throw fault("needs a terminal (interactiveMode: Always), and standard input is not one");
  const program = Bun.which(command, { PATH: process.env.PATH ?? "" });
  if (!program) throw fault(`is not installed. ${installHint}`);

  const info = {
    apiVersion: plugin.apiVersion,
    kind: "ExecCredential",
    spec: { interactive, ...(plugin.provideClusterInfo && { cluster: clusterInfo(cluster, ca) }) },
  };
  const child = Bun.spawn([program, ...args], {
    env: {
      ...process.env,
      ...Object.fromEntries(env.map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify(info),
    },
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
  });
  const [output, code] = await (interactive ? ended(child) : endedInTime(child, fault));
  if (code !== 0) throw fault(`failed with exit code ${code}`);
  const issued = issuedIn(output);
  // What it printed may hold a token, so it is not quoted.
  if (!issued) throw fault("printed no ExecCredential with a token or a certificate");
  return issued;
}

type Child = Bun.Subprocess<"inherit" | "ignore", "pipe", "inherit">;

function ended(child: Child): Promise<[string, number]> {
  return Promise.all([new Response(child.stdout).text(), child.exited]);
}

function endedInTime(child: Child, fault: (what: string) => Error): Promise<[string, number]> {
  return systemClock.within(UNATTENDED_TIMEOUT_MS, ended(child), () => {
    child.kill("SIGKILL");
    throw fault("hangs");
  });
}

function clusterInfo(cluster: Login["cluster"], ca: string | undefined): object {
  return {
    server: cluster.server,
    "tls-server-name": cluster["tls-server-name"],
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": cluster["proxy-url"],
    config: cluster.extensions?.find(({ name }) => name === CLUSTER_EXTENSION)?.extension,
  };
}

function issuedIn(output: string): Issued | undefined {
  try {
    const { status } = execCredential.parse(JSON.parse(output));
    const { token, clientCertificateData: cert, clientKeyData: key } = status;
    if (!token && !(cert && key)) return undefined;
    return {
      authorization: token ? `Bearer ${token}` : undefined,
      cert: cert || undefined,
      key: key || undefined,
      expiresAt: Date.parse(status.expirationTimestamp ?? "") || Number.POSITIVE_INFINITY,
    };
  } catch {
    return undefined;
  }
}
