import { expect, test } from "bun:test";
import { join } from "node:path";
import { installCrds, kubectl, newNamespace, STATE } from "../../support/cluster.ts";
import { freePorts, output } from "../../support/command.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually } from "../../support/eventually.ts";
import { createPool, startEnvoyFor, storedKey, visit, WEB_POOL } from "../../support/sandbox.ts";

test("every listener serves TLS, on IPv6 too, and routers are asked over it", async () => {
  await installCrds();
  const files = { certFile: join(STATE, "listener.crt"), keyFile: join(STATE, "listener.key") };
  await output([
    ..."openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost".split(
      " ",
    ),
    ...[
      "-addext",
      "subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1",
      "-out",
      files.certFile,
      "-keyout",
      files.keyFile,
    ],
  ]);
  const tls = { api: files, gateway: files, extProc: files, controlPlane: files };
  const [api, gateway, extProc] = freePorts(3).map((port) => `[::1]:${port}`);
  await using router = await startDavit({
    args: ["--router-only"],
    config: { listen: { gateway, extProc }, sandbox: { tls } },
    ready: false,
  });
  const sandbox = {
    tls,
    routers: [router.listen.controlPlane],
    routersTls: { caFile: files.certFile },
  };
  await using _davit = await startDavit({
    config: { controllers: ["sandbox"], listen: { api }, sandbox },
  });
  await router.untilReady();

  const namespace = await newNamespace("tls");
  await createPool(namespace, "web", { warm: 0, ...WEB_POOL });
  const headers = { "agentbox-api-key": await storedKey() };
  const secure = (url, init = {}) =>
    fetch(`https://${url}`, { headers, tls: { ca: Bun.file(files.certFile) }, ...init });
  const claim = await secure(`${api}/v1/sandboxes`, {
    method: "POST",
    body: JSON.stringify({ namespace, poolName: "web" }),
  });
  const { sandboxId, podName } = await claim.json();
  await eventually(
    async () =>
      (await (await secure(`${gateway}/sandboxes/${sandboxId}/8080/`)).text()).trim() === podName,
  );

  const envoy = await startEnvoyFor(router, "--ca-file", files.certFile);
  try {
    expect(await visit(envoy.address, sandboxId, headers)).toEqual({ status: 200, text: podName });
  } finally {
    await envoy.stop();
  }

  // An idle timeout ends a sandbox only once the router has answered.
  await secure(`${api}/v1/sandboxes/${sandboxId}/timeout`, {
    method: "PUT",
    body: '{"timeout": "1s"}',
  });
  await eventually(async () => (await secure(`${api}/v1/sandboxes/${sandboxId}`)).status === 404);
  await kubectl(["delete", "sbp", "--all", "-n", namespace]);
});
