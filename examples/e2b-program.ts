// An ordinary E2B program. It finds davit through E2B_API_URL, E2B_SANDBOX_URL and E2B_API_KEY.
import { Sandbox } from "e2b";

// Without both URLs the SDK would go to the hosted service.
if (!process.env.E2B_API_URL || !process.env.E2B_SANDBOX_URL) {
  throw new Error("Set E2B_API_URL and E2B_SANDBOX_URL to davit's addresses.");
}

const started = performance.now();
const sandbox = await Sandbox.create();
const { stdout } = await sandbox.commands.run("echo hello from $(hostname)");
console.log(`${stdout.trim()} (${Math.round(performance.now() - started)} ms after create)`);

await sandbox.files.write("/tmp/notes.txt", "one\ntwo\n");
console.log((await sandbox.commands.run("wc -l /tmp/notes.txt")).stdout.trim());
await sandbox.kill();
