// `make demo`: the main job, step by step, inside a local cluster.
import { apply, installCrds, kubectl, STATE } from "../test/support/cluster.ts";
import { DAVIT, output } from "../test/support/command.ts";
import { eventually } from "../test/support/eventually.ts";
import { startEnvoyFor, startSandboxDavit, visit } from "../test/support/sandbox.ts";

async function step<T>(title: string, work: () => Promise<T>): Promise<T> {
  process.stdout.write(`==> ${title} `);
  const started = performance.now();
  const result = await work();
  const ms = performance.now() - started;
  console.log(`(${ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(1)} s`})`);
  return result;
}

function show(text: string): void {
  console.log(text.trimEnd().replace(/^/gm, "    "));
}

await step("Installing the CRDs", installCrds);
await using davit = await step("Starting davit", () =>
  startSandboxDavit({
    config: {
      controllers: undefined,
      leaderElection: true,
      objectStore: { directory: `${STATE}/objects` },
    },
  }),
);
const envoy = await step("Starting Envoy with the output of `davit envoy-config`", () =>
  startEnvoyFor(davit),
);

await step("Warming the pools of examples/sandbox.yaml and examples/e2b.yaml", async () => {
  await apply(
    "default",
    await Bun.file("examples/sandbox.yaml").text(),
    await Bun.file("examples/e2b.yaml").text(),
  );
  await kubectl([
    "wait",
    "--for=condition=Ready",
    "sandboxpool/web",
    "sandboxpool/base",
    "--timeout=180s",
  ]);
});
show(await kubectl(["get", "sandboxpools"]));

const { sandboxId, podName } = await step('Claiming: POST /v1/sandboxes {"poolName": "web"}', () =>
  davit.claim("default", "web"),
);
show(`${sandboxId} is the Pod ${podName}`);

const fetchPage = () =>
  eventually(async () => {
    const page = await visit(envoy.address, sandboxId, { "agentbox-api-key": davit.key });
    if (page.status !== 200 || page.text !== podName)
      throw new Error(`${page.status} ${page.text}`);
    return page.text;
  });
show(await step("Fetching its page through Envoy and davit's ExtProc", fetchPage));
await step("Again, now that Envoy is connected", fetchPage);
await step("Releasing it", () => davit.release(sandboxId));

const env = {
  E2B_API_URL: `http://${davit.listen.api}`,
  E2B_SANDBOX_URL: `http://${davit.listen.gateway}`,
  E2B_VOLUME_API_URL: `http://${davit.listen.api}`,
  E2B_API_KEY: davit.key,
};
show(
  await step("Running examples/e2b-program.ts, with the stock E2B SDK", () =>
    output([process.execPath, "examples/e2b-program.ts"], { env }),
  ),
);

show(
  await step("Pausing, resuming and forking with examples/e2b-snapshots.ts", () =>
    output([process.execPath, "examples/e2b-snapshots.ts"], { env }),
  ),
);

await using webConsole = Bun.spawn([DAVIT, "console", "--no-open", "--config", davit.configFile], {
  env: { ...process.env, ...env },
  stderr: "ignore",
  // Ctrl-C in the shell below is not meant for it.
  detached: true,
});
show(
  await step("Starting `davit console`, which runs for as long as the demo does", async () =>
    Buffer.from((await webConsole.stdout.getReader().read()).value ?? []).toString(),
  ),
);

if (process.stdin.isTTY && process.stdout.isTTY) {
  console.log(`
The cluster is still up. This shell has kubectl, davit and the E2B variables set. Try:

    kubectl get sandboxpools,pods
    davit sandbox shell $(davit sandbox create base)
    bun examples/e2b-program.ts

From another terminal: sudo STATE=${STATE} scripts/cluster.sh exec kubectl get pods
Envoy is at ${envoy.address}. Ctrl-C at the prompt, or exit, cleans up.
`);
  // Ctrl-C is the shell's: it ends a running command, and at the prompt the shell itself.
  process.on("SIGINT", () => undefined);
  const startup = `${STATE}/bashrc`;
  await Bun.write(startup, `PS1='davit demo$ '\ntrap 'exit 0' INT\n`);
  const PATH = `${DAVIT.replace(/\/[^/]*$/, "")}:${process.env.PATH}`;
  await Bun.spawn(["bash", "--rcfile", startup], {
    stdio: ["inherit", "inherit", "inherit"],
    env: { ...process.env, ...env, PATH },
  }).exited;
}

await step("Cleaning up", () => Promise.all([envoy.stop(), davit.stop()]));
