// What `make package` builds for other machines. arm64 runs under qemu-user; darwin cannot run here.
import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { version } from "../../src/version.ts";
import { DAVIT, freePorts, output, ROOT } from "../support/command.ts";
import { eventually } from "../support/eventually.ts";

const work = mkdtempSync(join(tmpdir(), "davit-platforms-"));
afterAll(() => rmSync(work, { recursive: true }));

const released = (suffix) => join(ROOT, `dist/release/davit-${version}-${suffix}`);
await output(["tar", "-C", work, "-xf", released("image.tar")]);
const blob = ({ digest }) => join(work, "blobs", digest.replace(":", "/"));
const json = (descriptor) => Bun.file(blob(descriptor)).json();
const { manifests } = await json((await Bun.file(join(work, "index.json")).json()).manifests[0]);

const root = mkdtempSync(join(work, "root-"));
const arm64 = manifests.find(({ platform }) => platform.architecture === "arm64");
for (const layer of (await json(arm64)).layers)
  await output(["tar", "-C", root, "-xf", blob(layer)]);
const qemu = join(ROOT, ".tools/qemu/bin/qemu-execve-aarch64");
const emulated = [qemu, "-L", root, join(root, "usr/local/bin/davit")];

test("the image has both architectures", async () => {
  const found = [];
  for (const manifest of manifests) {
    const { architecture } = await json((await json(manifest)).config);
    found.push([manifest.platform.architecture, architecture]);
  }
  expect(found).toEqual([
    ["amd64", "amd64"],
    ["arm64", "arm64"],
  ]);
});

test("the arm64 image's davit loads its add-on, with the image's own libraries", async () => {
  const keyslot = ["valkey", "keyslot", "foo", "{user}:1"];
  expect(await output([...emulated, ...keyslot])).toBe(await output([DAVIT, ...keyslot]));
  expect(await output([...emulated, "manifests"])).toContain("kubernetes.io/arch: arm64");
});

test("its router threads start and answer", async () => {
  const [closed, ...ports] = freePorts(6);
  const names = ["gateway", "admin", "api", "extProc", "controlPlane"];
  const kubeconfig = join(work, "kubeconfig");
  const config = {
    "current-context": "c",
    contexts: [{ name: "c", context: { cluster: "c" } }],
    clusters: [{ name: "c", cluster: { server: `https://127.0.0.1:${closed}` } }],
  };
  await Bun.write(kubeconfig, JSON.stringify(config));
  const listeners = names.map((name, i) => `--set=listen.${name}=127.0.0.1:${ports[i]}`);
  const child = Bun.spawn(
    [...emulated, "run", "--router-only", "--kubeconfig", kubeconfig, ...listeners],
    {
      // Without it davit starts itself again, and would leave the emulator.
      env: { BUN_CONFIG_MAX_HTTP_REQUESTS: "256" },
      stderr: "ignore",
    },
  );
  try {
    const reply = await eventually(() => fetch(`http://127.0.0.1:${ports[0]}/`), {
      timeoutMs: 150_000,
    });
    expect(reply.status).toBe(200);
  } finally {
    child.kill("SIGKILL");
  }
});

test.each([
  ["darwin-arm64", "cffaedfe0c000001"],
  ["darwin-amd64", "cffaedfe07000001"],
])("the archive for %s holds a Mach-O program for that processor", async (platform, header) => {
  const path = `davit-${version}-${platform}/davit`;
  await output(["tar", "-C", work, "-xzf", released(`${platform}.tar.gz`), path]);
  expect((await Bun.file(join(work, path)).slice(0, 8).bytes()).toHex()).toBe(header);
});
