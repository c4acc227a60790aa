// The login thread, fed from a file where the product has its informers. A ticket is a name.
// Usage: bun serve-login.ts PORT SITES_FILE
import type { Site } from "../../src/router/login/protocol.ts";
import { LoginThread } from "../../src/router/login/thread.ts";
import { eventually } from "../../test/support/eventually.ts";

const HOUR_MS = 3_600_000;
const [port, file] = process.argv.slice(2);
const sites: Site[] = await Bun.file(file ?? "").json();
const thread = new LoginThread(
  { listen: { host: "127.0.0.1", port: Number(port) }, sessionMs: HOUR_MS },
  { redeem: async (_workspace, user) => ({ user, groups: [] }), wake() {}, log() {} },
);
await eventually(() => !thread.problem);
await thread.show({
  sites: new Map(sites.map((site) => [new URL(site.origin).hostname, site])),
  key: crypto.randomUUID(),
  freshUntil: Date.now() + HOUR_MS,
});
console.log("ready");
