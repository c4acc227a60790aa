// Pausing, resuming and forking with the stock E2B SDK. A fork needs davit to have an object store.
import { Sandbox } from "e2b";

// Without both URLs the SDK would go to the hosted service.
if (!process.env.E2B_API_URL || !process.env.E2B_SANDBOX_URL) {
  throw new Error("Set E2B_API_URL and E2B_SANDBOX_URL to davit's addresses.");
}

const sandbox = await Sandbox.create();
await sandbox.files.write("/tmp/notes.txt", "written before the pause");
const { pid } = await sandbox.commands.run("sleep 600", { background: true });

await sandbox.pause();
console.log(`It is ${(await sandbox.getInfo()).state}.`);
await sandbox.connect();
await sandbox.commands.run(`kill ${pid}`);
console.log(`It runs again, and still had its process ${pid}.`);

for (const fork of await sandbox.fork({ count: 2 })) {
  if (fork instanceof Error) throw fork;
  console.log(
    (await fork.commands.run("echo A fork on $(hostname): $(cat /tmp/notes.txt)")).stdout.trim(),
  );
  await fork.kill();
}
await sandbox.kill();
