// `davit valkey cli`: the image's own client, in a Pod, where it can follow a cluster's redirects.

import type { KubeClient } from "../../kube/client.ts";
import { type ExecSession, exec } from "../../kube/exec.ts";
import type { Ref } from "../../kube/resource.ts";
import { randomHex } from "../../lib/digest.ts";
import { UserError } from "../../lib/errors.ts";
import { CONTAINER, modeOf, portOf } from "../../valkey/instance/layout.ts";
import type { ClusterFlags } from "../cluster-options.ts";
import { find } from "./find.ts";
import { secretOf } from "./secrets.ts";
import type { AnyValkey } from "./status.ts";

const MAX_UNSENT = 1024 * 1024;
/** It takes the file with the password, and then the client's arguments. */
const RUN_CLIENT = `. /etc/davit/common.sh
REDISCLI_AUTH=$(cat "$0" && rm "$0") || exit
[ -n "$REDISCLI_AUTH" ] || unset REDISCLI_AUTH
REDISCLI_HISTFILE=/dev/null exec $family-cli $tls "$@"`;

export async function openClient(
  name: string,
  words: string[],
  options: ClusterFlags & { pod?: string },
): Promise<void> {
  const { kube, object } = await find(name, options);
  const node = object.status?.nodes?.find(({ pod, role }) =>
    options.pod ? pod === options.pod : role === "primary" || role === "sentinel",
  );
  if (!node)
    throw new UserError(`${name} has no ${options.pod ? `Pod ${options.pod}` : "primary"}`);
  const pod = { namespace: object.metadata.namespace, name: node.pod };
  const { password = "" } = await secretOf(kube, object, "connection");
  const file = await leavePassword(kube, pod, password);
  const { stdin, stdout } = process;
  const tty = Boolean(stdin.isTTY && stdout.isTTY);
  const flags = ["-p", String(portOf(object))];
  if (modeOf(object) === "cluster") flags.push("-c");
  // A command that is refused then fails the shell's command too.
  if (words.length > 0) flags.push("-e");
  const hasInput = words.length === 0 || words.some((word) => /^(-x|-X|--pipe)$/.test(word)) || tty;
  const session: ExecSession = await exec(kube, pod, {
    container: CONTAINER,
    command: ["sh", "-c", RUN_CLIENT, file, ...flags, ...words],
    stdin: hasInput,
    tty,
    onOutput(stream, data) {
      if (!process[stream].write(data) && stream === "stdout") session.pause();
    },
  });
  stdout.on("drain", () => session.resume());
  if (tty) {
    const resize = () => session.resize(stdout.columns, stdout.rows);
    stdin.setRawMode(true);
    stdout.on("resize", resize);
    resize();
  }
  if (hasInput) forwardInput(session).catch(() => session.close());
  try {
    process.exitCode = await session.exited;
  } finally {
    if (tty) stdin.setRawMode(false);
    if (hasInput) stdin.destroy();
  }
}

/** The reply to INFO, or the client's complaint. */
export async function serverInfo(
  kube: KubeClient,
  instance: AnyValkey,
  name: string,
  password: string,
): Promise<string> {
  const pod = { namespace: instance.metadata.namespace, name };
  const file = await leavePassword(kube, pod, password);
  const chunks: Uint8Array[] = [];
  const session = await exec(kube, pod, {
    container: CONTAINER,
    command: ["sh", "-c", RUN_CLIENT, file, "-p", String(portOf(instance)), "INFO"],
    onOutput: (_, data) => void chunks.push(data),
  });
  await session.exited;
  return Buffer.concat(chunks).toString();
}

async function forwardInput(session: ExecSession): Promise<void> {
  for await (const chunk of process.stdin) {
    session.write(chunk);
    while (session.unsent > MAX_UNSENT) await Bun.sleep(5);
  }
  session.closeStdin();
}

/** A command line would reach the API server's audit log, and a terminal would echo its input. */
async function leavePassword(kube: KubeClient, pod: Ref, password: string): Promise<string> {
  const file = `/run/davit/cli-${randomHex(8)}`;
  const session = await exec(kube, pod, {
    container: CONTAINER,
    command: ["sh", "-c", 'umask 077 && cat >"$0"', file],
    stdin: true,
    onOutput: (_, data) => process.stderr.write(data),
  });
  session.write(Buffer.from(password));
  session.closeStdin();
  if ((await session.exited) !== 0) throw new UserError(`cannot log in within ${pod.name}`);
  return file;
}
