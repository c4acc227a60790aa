import { closeSync, fchownSync, openSync, statSync } from "node:fs";
import { messageOf } from "../../lib/errors.ts";
import { linux, type SpawnOptions } from "../linux.ts";
import { Failure, invalid, toFailure } from "../protocol/failure.ts";
import type { RequestUser } from "../session.ts";
import { Descriptor } from "./descriptor.ts";
import type { Channel, Launched, ProcessConfig, TerminalSize, Wiring } from "./process.ts";
import { type Environment, inheritedEnvironment, keepingPath, locate } from "./program.ts";

export function environmentOf({ home, account, session }: RequestUser): Environment {
  const identity = { HOME: home, USER: account.name, LOGNAME: account.name };
  return { ...inheritedEnvironment(), ...identity, ...session.settings.envVars };
}

/** Starts a process as the caller, on pipes or a terminal. A failure leaves nothing open. */
export function launch(config: ProcessConfig, wiring: Wiring, caller: RequestUser): Launched {
  const { account, accounts, otherUser, session } = caller;
  const cwd = caller.resolve(config.cwd ?? "");
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
    throw invalid(`cwd '${cwd}' does not exist or is not a directory`);
  }
  const { argv, environment } = keepingPath([config.cmd, ...config.args], {
    ...environmentOf(caller),
    PWD: cwd,
    ...config.envs,
  });
  const program = locate(argv, environment, cwd);

  const ends = new Ends(caller);
  try {
    const stdio =
      "terminal" in wiring
        ? ends.terminal(wiring.terminal)
        : ends.pipes(wiring.stdin, wiring.events);
    const user = otherUser && { ...otherUser, groups: accounts.groupsOf(otherUser) };
    const child = session.children.spawn({
      ...program,
      stdio,
      user,
      expendable: true,
      terminal: "terminal" in wiring,
    });
    return { ...child, input: ends.input, outputs: ends.outputs };
  } catch (error) {
    ends.closeOurs();
    // To the SDKs, not_found would mean that the sandbox or the process is gone.
    const { code } = toFailure(error);
    throw new Failure(
      code === "not_found" ? "invalid_argument" : code,
      `cannot start "${program.path}" as "${account.name}": ${messageOf(error)}`,
    );
  } finally {
    ends.closeTheirs();
  }
}

/** Both ends of a process's standard streams. */
class Ends {
  input: Descriptor | undefined;
  readonly outputs = new Map<Channel, Descriptor>();
  readonly #theirs: number[] = [];

  constructor(private readonly caller: RequestUser) {}

  terminal({ cols, rows }: TerminalSize): [number, number, number] {
    const [master, slave] = linux.openTerminal();
    this.outputs.set("pty", new Descriptor(master));
    this.#handOver(slave);
    this.input = new Descriptor(linux.duplicate(master));
    linux.resizeTerminal(master, cols, rows);
    return [slave, slave, slave];
  }

  pipes(withInput: boolean, withEvents = false): SpawnOptions["stdio"] {
    const standard = [
      this.#stdin(withInput),
      this.#output("stdout"),
      this.#output("stderr"),
    ] as const;
    return withEvents ? [...standard, this.#output("events")] : standard;
  }

  closeOurs(): void {
    for (const end of [this.input, ...this.outputs.values()]) end?.close();
  }

  closeTheirs(): void {
    for (const fd of this.#theirs) closeSync(fd);
  }

  #stdin(withInput: boolean): number {
    if (!withInput) {
      const nothing = openSync("/dev/null", "r");
      this.#theirs.push(nothing);
      return nothing;
    }
    const [read, write] = linux.openPipe();
    this.input = new Descriptor(write);
    return this.#handOver(read);
  }

  #output(channel: Channel): number {
    const [read, write] = linux.openPipe();
    this.outputs.set(channel, new Descriptor(read));
    return this.#handOver(write);
  }

  #handOver(fd: number): number {
    this.#theirs.push(fd);
    // Only their owner can open them again as /dev/stdout or /dev/stdin.
    const user = this.caller.otherUser;
    if (user) fchownSync(fd, user.uid, user.gid);
    return fd;
  }
}
