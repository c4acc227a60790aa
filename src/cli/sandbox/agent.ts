import { type Command, InvalidArgumentError } from "commander";
import { AGENT_PORT } from "../../agent/contract.ts";
import { UserError } from "../../lib/errors.ts";

export function define(command: Command): void {
  // `install` is no subcommand, or `davit agent -- install …` could not run a program of that name.
  command
    .usage("[options] [-- command...]\n       davit agent install <directory>")
    .argument("[command...]", "a program to run beside the agent; its exit does not end the agent")
    .option("--port <number>", "the port to listen on", parsePort, AGENT_PORT)
    .option("--host <address>", "the address to listen on (default: every interface)")
    .addHelpText(
      "after",
      "\n`install` copies the agent and its libraries to a directory, to run in any image.",
    )
    .action(async (words: string[], options: { port: number; host?: string }) => {
      if (words.length === 0 || process.argv.includes("--")) {
        const { runAgent } = await import("../../agent/server.ts");
        return runAgent({ ...options, command: words });
      }
      const [verb, directory, ...extra] = words;
      // The agent's own helper, and no command for people.
      if (verb === "snapshot")
        return (await import("../../agent/snapshot/helper-main.ts")).runSnapshotJob(
          directory,
          extra[0],
        );
      if (verb !== "install" || !directory || extra.length > 0) {
        throw new UserError('expected "install <directory>", or "--" and then a command');
      }
      (await import("../../agent/install.ts")).install(directory);
    });
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("It must be a number from 0 to 65535.");
}
