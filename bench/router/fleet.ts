// Claimed sandboxes with addresses on loopback, and compiled binaries that route to them.

import { tenantKeySecret } from "../../src/http/keys/secrets.ts";
import { Namespaces, Pods, Secrets } from "../../src/kube/builtin.ts";
import { parseAddress } from "../../src/lib/address.ts";
import { inParallel } from "../../src/lib/parallel.ts";
import type { SandboxPod } from "../../src/router/protocol.ts";
import { installCrds, kube, kubectl, newNamespace } from "../../test/support/cluster.ts";
import { startSandboxDavit } from "../../test/support/sandbox.ts";
import { fill } from "../sandbox/stand-in-pods.ts";
import { ON_SERVER_CORE, type Server } from "./servers.ts";
import { KEY, makeWorkload } from "./workload.ts";

export const SANDBOXES = 128;

export type Fleet = Awaited<ReturnType<typeof startFleet>>;

/** Its leader only keeps the Lease, so that no router that is measured also reconciles. */
export async function startFleet() {
  await using cleanup = new AsyncDisposableStack();
  await installCrds();
  const namespace = await newNamespace("fleet");
  const config = { leaderElection: true };
  const leader = cleanup.adopt(await startSandboxDavit({ config }), async (it) => {
    await inParallel(await kube.list(Pods, { namespace }), 8, (pod) => kube.delete(Pods, pod));
    await kubectl(["delete", "sbp", "--all", "-n", namespace]);
    await it.stop();
  });
  const namespaceUid = (await kube.get(Namespaces, { name: namespace }))?.metadata.uid ?? "";
  const secret = tenantKeySecret(KEY, { namespace, namespaceUid, name: "bench" }, "davit-system");
  cleanup.adopt(
    await kube.create(Secrets, secret),
    async (it) => void (await kube.delete(Secrets, it)),
  );

  await fill(namespace, "routed", SANDBOXES);
  // The peers are given the same ids and addresses.
  const { keys, pods: models } = makeWorkload(SANDBOXES);
  const pods: SandboxPod[] = [];
  await inParallel(models, 8, async (model) => {
    const { sandboxId: id, podName: name } = await leader.claim(namespace, "routed");
    const ip = (await kube.get(Pods, { namespace, name }))?.status?.podIP ?? "";
    pods.push({ ...model, id, ip });
  });

  const stack = cleanup.move();
  return {
    workload: { keys, pods, first: pods[0] as SandboxPod },
    async startRouter(binary: string, sandbox: object = {}) {
      const command = [...ON_SERVER_CORE, binary];
      const davit = stack.use(await startSandboxDavit({ command, config: { ...config, sandbox } }));
      const on = (address: string): Server => ({
        port: parseAddress(address)?.port ?? 0,
        pids: [davit.pid],
      });
      return { davit, gateway: on(davit.listen.gateway), extProc: on(davit.listen.extProc) };
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}
