import { version } from "./version.ts";

const args = process.argv.slice(2);

if (args.length === 1 && args[0] === "--version") {
  // Answered before any other code is loaded.
  console.log(version);
} else {
  const { runCommand } = await import("./cli/program.ts");
  process.exit(await runCommand(args));
}
