// A registry that wants a password. It serves manifests only: the node has the layers already.
import { join } from "node:path";
import { Secrets, secretData } from "../../src/kube/builtin.ts";
import { kube, STATE } from "../support/cluster.ts";
import { output, ROOT } from "../support/command.ts";
import { CA_FILE, serveToCluster } from "./server.ts";

const HOST = "mirror.test";
export const MIRROR = `${HOST}/`;
export const PULL_SECRETS = [{ name: "pull" }];
const LOGIN = btoa("puller:only-for-this-test");
const ARCHIVES = {
  "busybox/manifests/1": "build/images/busybox-1.tar",
  "busybox/manifests/2": "build/images/busybox-2.tar",
  "valkey/manifests/9": "build/images/valkey-9.tar",
  "valkey/manifests/next": "build/images/valkey-9.tar",
  "davit/manifests/dev": "dist/davit-image.tar",
};

async function manifestIn(archive) {
  const read = (path) => output(["tar", "-xOf", join(ROOT, archive), path]);
  const [{ mediaType, digest }] = JSON.parse(await read("index.json")).manifests;
  const headers = { "content-type": mediaType, "docker-content-digest": digest };
  return { body: await read(`blobs/${digest.replace(":", "/")}`), headers };
}

export async function startRegistry() {
  const manifests = new Map();
  for (const [path, archive] of Object.entries(ARCHIVES))
    manifests.set(`/v2/${path}`, await manifestIn(archive));
  const server = serveToCluster(async ({ url, headers }) => {
    if (headers.get("authorization") !== `Basic ${LOGIN}`)
      return new Response("", { status: 401, headers: { "www-authenticate": 'Basic realm="a"' } });
    const found = manifests.get(new URL(url).pathname);
    return found ? new Response(found.body, found) : new Response("", { status: 404 });
  });
  const hosts = `server = "${server.url.origin}"\nca = "${CA_FILE}"\n[host]\n`;
  await Bun.write(join(STATE, "registries", HOST, "hosts.toml"), hosts);
  return server;
}

export function addPullSecret(namespace: string, marks = {}) {
  return kube.create(Secrets, {
    metadata: { namespace, ...PULL_SECRETS[0], ...marks },
    type: "kubernetes.io/dockerconfigjson",
    data: secretData({
      ".dockerconfigjson": JSON.stringify({ auths: { [HOST]: { auth: LOGIN } } }),
    }),
  });
}
