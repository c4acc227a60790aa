import { DAVIT } from "./command.ts";

export async function startConsole(args: string[] = [], env: Record<string, string> = {}) {
  const child = Bun.spawn([DAVIT, "console", "--no-open", ...args], {
    env: { ...process.env, ...env },
    stderr: "pipe",
  });
  const { value } = await child.stdout.getReader().read();
  if (!value) throw new Error(await child.stderr.text());
  const link = Buffer.from(value).toString().trim();
  const stop = async () => {
    child.kill();
    await child.exited;
  };
  return { link, origin: new URL(link).origin, stop, [Symbol.asyncDispose]: stop };
}
