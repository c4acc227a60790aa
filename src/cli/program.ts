import { Command, CommanderError } from "commander";
import { FileError, messageOf } from "../lib/errors.ts";
import { version } from "../version.ts";
import { commands } from "./commands.ts";

/** Builds the command tree, with options and subcommands for the commands that `wanted` picks. */
export async function buildProgram(wanted: (name: string) => boolean): Promise<Command> {
  const program = new Command("davit")
    .description("Warm sandboxes, Valkey, mirroring, stacks and workspaces for Kubernetes")
    .version(version, "--version")
    .enablePositionalOptions()
    .exitOverride();
  for (const [name, entry] of Object.entries(commands)) {
    const command = program.command(name).description(entry.summary);
    if (wanted(name)) (await entry.load()).define(command, () => buildProgram(() => true));
  }
  return program;
}

/** An action reports failure by throwing, or by setting `process.exitCode`. */
export async function runCommand(args: readonly string[]): Promise<number> {
  const asked = args[0] === "help" ? args[1] : args[0];
  let code: number;
  try {
    const program = await buildProgram((name) => name === asked);
    await program.parseAsync(args, { from: "user" });
    code = Number(process.exitCode ?? 0);
  } catch (error) {
    // Loaded late, since it brings the YAML library, which every idle agent would hold.
    const { printError } = await import("./output.ts");
    if (error instanceof FileError) printError(error.message);
    else if (!(error instanceof CommanderError)) printError(`davit: ${messageOf(error)}`);
    code = error instanceof CommanderError ? error.exitCode : 1;
  }
  // Exiting drops what a slow pipe has not yet taken.
  await new Promise((resolve) => process.stdout.write("", resolve));
  return code;
}
