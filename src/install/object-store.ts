// Whether davit, from where it runs, can use its object store.

import { exec } from "../kube/exec.ts";
import { messageWithCauses } from "../lib/errors.ts";
import { openObjectStore, tryOut } from "../objects/open.ts";
import type { Finding } from "../runtime/part.ts";
import type { Checkup } from "./checkup.ts";
import { CONFIG_PATH } from "./inputs.ts";
import { findDavitPod } from "./pod-network.ts";

const subject = "Object store";

export async function checkObjectStore(checkup: Checkup): Promise<Finding[]> {
  const { kube, config } = checkup;
  if (!config.controllers.includes("sandbox")) return [];
  // First, since a user who may not see the install has the default config, which names no store.
  const pod = await findDavitPod(checkup);
  if (!openObjectStore(config, kube)) {
    const message =
      "There is none, so paused sandboxes keep their Pods and snapshots are refused. Set objectStore in the config file.";
    return [{ subject, verdict: "warning", message }];
  }
  const from = pod ? `The Pod ${pod.metadata.name}` : "This machine";
  const problem = pod
    ? await problemInPod(checkup, pod.metadata)
    : await objectStoreProblem(checkup);
  if (problem)
    return [{ subject, verdict: "failed", message: `${from} cannot use it. ${problem}` }];
  return [{ subject, verdict: "ok", message: `${from} wrote, read and deleted an object.` }];
}

export async function objectStoreProblem({
  config,
  kube,
}: Pick<Checkup, "config" | "kube">): Promise<string | undefined> {
  const store = openObjectStore(config, kube);
  return store && tryOut(store).then(() => undefined, messageWithCauses);
}

/** The folder and the web-identity token are there, and not here. */
async function problemInPod(
  { kube, config }: Checkup,
  pod: { namespace: string; name: string },
): Promise<string | undefined> {
  const command = [
    "davit",
    "doctor",
    "--object-store",
    "--config",
    CONFIG_PATH,
    "--davit-namespace",
    config.namespace,
  ];
  const output: Uint8Array[] = [];
  const session = await exec(kube, pod, {
    command,
    container: "davit",
    onOutput: (_, data) => output.push(data.slice()),
  });
  return (await session.exited) === 0
    ? undefined
    : Buffer.concat(output)
        .toString()
        .trim()
        .replace(/^davit: /, "");
}
