import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import { serveConsole } from "../console/server.ts";
import { type ConsoleOptions, Session } from "../console/session.ts";
import { print, printError } from "./output.ts";
import { withApiOptions } from "./sandbox/api-client.ts";

export function define(command: Command): void {
  withApiOptions(command)
    .option(
      "--config <file>",
      "davit's config file; default: the installed one, or else the defaults",
    )
    .option("--port <number>", "on 127.0.0.1; default: a free one", parsePort)
    .option("--no-open", "only print the link")
    .action(run);
}

async function run(options: ConsoleOptions & { port?: number; open: boolean }): Promise<void> {
  const session = new Session(options);
  await session.describe();
  const link = serveConsole(session, options.port ?? 0);
  await print(link);
  printError("Whoever has this link acts as you. Press Ctrl-C to stop.");
  if (options.open) await openInBrowser(link);
  await new Promise((stopped) => process.on("SIGINT", stopped).on("SIGTERM", stopped));
  await session.close();
  process.exit(0);
}

/** Through a file that only this user can read, since anyone can read a command line. */
async function openInBrowser(link: string): Promise<void> {
  const opener = Bun.which(process.platform === "darwin" ? "open" : "xdg-open");
  if (!opener) return;
  const folder = mkdtempSync(join(tmpdir(), "davit-console-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  const file = join(folder, "open.html");
  await Bun.write(file, `<meta http-equiv="refresh" content="0;url=${link}">`);
  Bun.spawn([opener, file], { stdio: ["ignore", "ignore", "ignore"] }).unref();
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("It must be a number from 0 to 65535.");
}
