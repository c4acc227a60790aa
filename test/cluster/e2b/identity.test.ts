// What a sandbox and a key are bound to, in the compiled binary.

import { afterAll, expect, test } from "bun:test";
import { Sandbox } from "e2b";
import { Secrets } from "../../../src/kube/builtin.ts";
import { SIGNING_SECRET } from "../../../src/sandbox/store/marks.ts";
import { installCrds, kube, kubectl, newNamespace } from "../../support/cluster.ts";
import { davit as cli } from "../../support/command.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually } from "../../support/eventually.ts";
import {
  BASH_POOL,
  createPool,
  restClient,
  startSandboxDavit,
  visit,
  WEB_POOL,
} from "../../support/sandbox.ts";

await installCrds();
const davit = await startSandboxDavit({ config: { leaderElection: true } });
const namespace = await newNamespace("identity");
const signingSecret = { namespace: "davit-system", name: SIGNING_SECRET };
const connection = {
  apiUrl: `http://${davit.listen.api}`,
  sandboxUrl: `http://${davit.listen.gateway}`,
  apiKey: davit.key,
};
await createPool(namespace, "bash", { warm: 1, ...BASH_POOL });

afterAll(async () => {
  await davit.stop();
  await kubectl(["delete", "sbp,pods", "--all", "-n", namespace, "--wait=false"]);
});

test("a replica that starts while the signing key is deleted makes no other", async () => {
  const sandbox = await Sandbox.create(`${namespace}/bash`, connection);
  const secret = await kube.get(Secrets, signingSecret);
  davit.signal("SIGSTOP");
  await kube.delete(Secrets, secret);
  await using second = await startDavit({
    config: { controllers: ["sandbox"], leaderElection: true },
    ready: false,
  });
  try {
    await eventually(async () =>
      (await (await second.admin("/readyz")).text()).includes("Restore it"),
    );
    expect((await cli(["status", "-n", namespace])).stdout).toContain("UnverifiedClaim");
  } finally {
    davit.signal("SIGCONT");
  }
  await second.untilReady();
  expect((await kube.get(Secrets, signingSecret)).data).toEqual(secret.data);
  expect(await second.metric("davit_sandbox_unserved_claims")).toBe(0);
  expect((await sandbox.commands.run("echo on")).stdout).toBe("on\n");
});

test("a team's key opens nothing in a later namespace of the same name", async () => {
  const team = await newNamespace("gone");
  const key = (await cli(["sandbox", "key", "create", "-n", team])).stdout.trim();
  const whoami = async () =>
    (await restClient(davit.listen.api, key).call("GET", "/v1/auth/whoami")).status;
  await eventually(async () => (await whoami()) === 200);
  await kubectl(["delete", "namespace", team]);
  await kubectl(["create", "namespace", team]);
  await createPool(team, "web", { warm: 0, ...WEB_POOL });
  const { sandboxId } = await davit.claim(team, "web");
  const { status } = await visit(davit.listen.gateway, sandboxId, { "agentbox-api-key": key });
  expect([await whoami(), status]).toEqual([401, 401]);
  await davit.release(sandboxId);
});
