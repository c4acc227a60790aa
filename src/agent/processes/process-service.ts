import { LIMITS } from "../limits.ts";
import type { Method } from "../protocol/connect.ts";
import type { EventStream } from "../protocol/event-stream.ts";
import { Failure, invalid, tooMany } from "../protocol/failure.ts";
import type { Message } from "../protocol/message.ts";
import type { RequestUser } from "../session.ts";
import { Command } from "./command.ts";
import { launch } from "./launch.ts";
import type { TerminalSize } from "./process.ts";

const SIGNALS = { SIGNAL_SIGKILL: 9, SIGNAL_SIGTERM: 15 };

export const processService: Record<string, Method> = {
  Start: { stream: start },
  Connect: {
    stream: (message, caller, stream) =>
      select(message, [...caller.session.unseen, ...caller.session.commands]).attach(stream),
  },
  List: {
    unary: (_, { session }) => ({
      processes: [...session.commands].map(({ pid, tag, config }) => ({ pid, tag, config })),
    }),
  },
  SendInput: onCommand((command, message) => {
    const input = message.child("input");
    const channel = input.has("pty") ? "pty" : "stdin";
    return command.write(channel, input.bytes(channel));
  }),
  CloseStdin: onCommand((command) => command.closeStdin()),
  SendSignal: onCommand((command, message) => command.signal(message.choice("signal", SIGNALS))),
  Update: onCommand((command, message) => {
    if (message.has("pty")) command.resize(terminalSize(message));
  }),
};

function start(message: Message, caller: RequestUser, stream: EventStream): void {
  const { commands, unseen, loopback, history } = caller.session;
  if (commands.size >= LIMITS.processes) throw tooMany("running commands", LIMITS.processes);
  const asked = message.child("process");
  const config = {
    cmd: asked.text("cmd"),
    args: asked.texts("args"),
    envs: asked.environment("envs"),
    cwd: asked.text("cwd") || undefined,
  };
  if (!config.cmd) throw invalid("process.cmd is required");
  const tag = message.text("tag") || undefined;
  // SDKs from before the field existed expect an open stdin.
  const stdin = !message.has("stdin") || message.flag("stdin");
  const wiring = message.has("pty") ? { terminal: terminalSize(message) } : { stdin };

  // A forwarder whose server has gone would keep this command from binding its port.
  loopback.scan();
  const beforeNews = (isEnd: boolean) => (isEnd ? loopback.scan() : loopback.glance());
  const command = new Command(launch(config, wiring, caller), config, tag, beforeNews);
  // Arguments may hold secrets, and so may variables, of which only the names are ever told.
  const line = [...Object.keys(config.envs).map((name) => `${name}=…`), config.cmd, ...config.args];
  const what = caller.session.settings.logCommands ? `: ${line.join(" ").slice(0, 300)}` : "";
  history.note(`Command ${command.pid} started as ${caller.account.name}${what}`);
  void command.exit.then(({ status, error }) =>
    history.note(`Command ${command.pid} ended with ${error ?? status}`, error ? "warn" : "info"),
  );
  commands.add(command);
  void command.finished.then((wasSeen) => {
    commands.delete(command);
    if (!wasSeen) unseen.add(command);
    for (const oldest of [...unseen].slice(0, -LIMITS.unseenCommands)) unseen.delete(oldest);
  });
  command.attach(stream);
  command.killAtDeadlineOf(stream);
}

function onCommand(action: (command: Command, message: Message) => void | Promise<void>): Method {
  return {
    async unary(message, caller) {
      await action(select(message, [...caller.session.commands]), message);
      return {};
    },
  };
}

function select(message: Message, among: readonly Command[]): Command {
  const selector = message.child("process");
  if (!selector.has("pid") && !selector.has("tag")) throw invalid("process needs a pid or a tag");
  const key = selector.has("pid") ? "pid" : "tag";
  const wanted = key === "pid" ? selector.count(key) : selector.text(key);
  const command = among.findLast((candidate) => candidate[key] === wanted);
  if (!command) throw new Failure("not_found", `process with ${key} ${wanted} not found`);
  return command;
}

function terminalSize(message: Message): TerminalSize {
  const size = message.child("pty").child("size");
  return {
    cols: size.count("cols", LIMITS.terminalSide),
    rows: size.count("rows", LIMITS.terminalSide),
  };
}
