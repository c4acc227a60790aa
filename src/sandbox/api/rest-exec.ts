// One command in a sandbox, through the API server. It needs no agent.
import { z } from "zod";
import { exec } from "../../kube/exec.ts";
import { messageOf } from "../../lib/errors.ts";
import { Refusal } from "../refusal.ts";
import { openSession, runningSandbox } from "./access.ts";
import { route } from "./route.ts";

const MAX_OUTPUT_BYTES = 1024 * 1024;
/** The command travels in a URL. */
const MAX_COMMAND_BYTES = 64 * 1024;

const execReply = z.object({
  exitCode: z.int(),
  stdout: z.string(),
  stderr: z.string(),
  truncated: z.boolean().describe("Whether either stream went past 1 MiB."),
});

export type ExecReply = z.output<typeof execReply>;

class Output {
  readonly #chunks: Uint8Array[] = [];
  size = 0;

  add(data: Uint8Array): void {
    if (this.size < MAX_OUTPUT_BYTES)
      this.#chunks.push(data.subarray(0, MAX_OUTPUT_BYTES - this.size));
    this.size += data.length;
  }

  toString(): string {
    return Buffer.concat(this.#chunks).toString();
  }
}

export const execRoutes = [
  route({
    method: "POST",
    path: "/v1/sandboxes/:name/exec",
    summary: "Run a command and wait for its end.",
    body: z.strictObject({
      command: z
        .union(
          [z.string().min(1), z.array(z.string()).min(1)],
          "must be text, or a list of arguments",
        )
        .refine(
          (command) => Buffer.byteLength(String(command)) <= MAX_COMMAND_BYTES,
          "must be at most 64 KiB",
        )
        .describe("Text is run by /bin/sh. A list is run as it is."),
      timeoutSeconds: z.int().min(1).max(300).default(30),
    }),
    reply: execReply,
    async handle(call) {
      const { api, body } = call;
      const sandbox = await runningSandbox(call);
      const session = openSession(call, sandbox, call.signal);
      const late = new Refusal(
        504,
        "TIMEOUT",
        `The command did not end within ${body.timeoutSeconds} s. It may still be running.`,
      );
      const timer = setTimeout(() => session.abort(late), body.timeoutSeconds * 1000);
      const outputs = { stdout: new Output(), stderr: new Output() };
      try {
        const running = await exec(
          api.context.kube.within({ signal: session.signal }),
          sandbox.pod.metadata,
          {
            container: sandbox.pod.spec.containers[0]?.name,
            command:
              typeof body.command === "string" ? ["/bin/sh", "-c", body.command] : body.command,
            onOutput: (stream, data) => outputs[stream].add(data),
          },
        );
        const exitCode = await running.exited;
        const truncated = Math.max(outputs.stdout.size, outputs.stderr.size) > MAX_OUTPUT_BYTES;
        return {
          exitCode,
          stdout: String(outputs.stdout),
          stderr: String(outputs.stderr),
          truncated,
        };
      } catch (error) {
        session.signal.throwIfAborted();
        throw new Refusal(502, "EXEC_FAILED", `The command could not be run: ${messageOf(error)}`);
      } finally {
        clearTimeout(timer);
        session.abort();
      }
    },
  }),
];
