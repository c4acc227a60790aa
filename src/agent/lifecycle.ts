// Which sandbox the agent belongs to, if any, whether it is frozen, and the template's command.
//
// Changes take turns. The processes are frozen for as long as anything holds them: a pause, or a
// save that is under way.

import { chmodSync, statSync } from "node:fs";
import { messageOf } from "../lib/errors.ts";
import { isSameSecret } from "./access.ts";
import type { SaveResult } from "./contract.ts";
import { listeningPorts, untilListening } from "./ports/listening.ts";
import { Children } from "./processes/children.ts";
import { describeExit } from "./processes/command.ts";
import { freeze } from "./processes/freeze.ts";
import { inheritedEnvironment, locate } from "./processes/program.ts";
import { Failure, invalid } from "./protocol/failure.ts";
import { Message } from "./protocol/message.ts";
import { Session, type Settings } from "./session.ts";
import type { Archiver, Save } from "./snapshot/archiver.ts";
import type { SavedSettings } from "./snapshot/format.ts";

/** How long processes have to act on TERM before the agent kills them. */
const STOP_GRACE_MS = 1000;

/** Less than davit waits for `/init`. */
const SERVE_AGAIN_MS = 10_000;

interface Present {
  readonly session: Session;
  readonly initBody: string;
  /** The last pause or resume. */
  turn: number;
  /** What keeps the processes frozen. A save that is tied to a pause says how to cancel it. */
  readonly holds: Set<"pause" | { cancel?(): void }>;
  thaw?: (() => void) | undefined;
}

export class Lifecycle {
  readonly #children = new Children();
  readonly #mainCommand: readonly string[];
  #present: Present | undefined;
  /** Stays set after a failed reset or restore: no sandbox may meet what those left. */
  #dirty = false;
  #isFirstUse = true;
  #isMainStopped = false;
  #restored: SavedSettings | undefined;
  /** A session that waits for `/init`. No token opens it. */
  #warm: Session | undefined;
  /** Where the template's command listened before the restore stopped it. */
  #servedPorts: ReadonlySet<number> = new Set();
  #archiver: Archiver | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    mainCommand: readonly string[],
    /** Opens a new sandbox's other ports, once its own servers have had their pick. */
    private readonly openPorts: (session: Session) => void,
  ) {
    this.#mainCommand = mainCommand;
  }

  get session(): Session | undefined {
    return this.#present?.session;
  }

  /** Throws if the command cannot be started. Its exit is only logged. */
  startMainCommand(): void {
    const [name] = this.#mainCommand;
    this.#isMainStopped = false;
    if (name === undefined) return;
    try {
      const program = locate(this.#mainCommand, inheritedEnvironment(), process.cwd());
      void this.#children.spawn({ ...program, stdio: [0, 1, 2] }).exited.then((exit) => {
        console.error(`davit agent: ${name} ended with ${describeExit(exit).status}`);
      });
    } catch (cause) {
      throw new Error(`the command ${name} did not start: ${messageOf(cause)}`, { cause });
    }
  }

  async prepareForSnapshots(): Promise<void> {
    (await this.#loadArchiver()).startIndex();
  }

  init(body: string): Promise<void> {
    return this.#inOrder(async () => {
      if (this.#present && isSameSecret(body, this.#present.initBody)) return;
      if (this.#present || this.#dirty) throw belongsToAnother();
      const message = Message.parse(body);
      const saved = this.#restored;
      if (message.flag("restored") && !saved)
        throw new Failure("failed_precondition", "the container has restarted since its restore");
      const settings = settingsOf(message, saved);
      const warm = this.#warm;
      warm?.handOver(settings);
      const session = warm ?? this.#newSession(settings);
      this.#present = { session, initBody: body, turn: 0, holds: new Set() };
      this.#restored = undefined;
      this.#warm = undefined;
      for (const path of message.texts("volumes")) openToAll(path);
      if (!warm) await this.#serveAgain();
      if (message.flag("building")) return;
      if (!warm && startTemplate(session))
        void session.starting?.catch(() => undefined).then(() => this.openPorts(session));
      else this.openPorts(session);
    });
  }

  /** Resolves once the restored template's server is ready. */
  warm(): Promise<void> {
    return this.#inOrder(async () => {
      if (!this.#restored || this.#warm) throw belongsToAnother();
      const session = this.#newSession({ ...this.#restored, accessToken: "" });
      this.#warm = session;
      await this.#serveAgain();
      startTemplate(session);
      await session.starting;
      session.starting = undefined;
    });
  }

  /** The sandbox whose token is in `body`. */
  sessionOf(body: string): Session {
    return this.#ownerOf(Message.parse(body)).session;
  }

  reset(body: string): Promise<void> {
    return this.#inOrder(async () => {
      const message = Message.parse(body);
      if (!this.#present && !this.#dirty) return;
      const session = this.#present && this.#ownerOf(message).session;
      this.#present = undefined;
      this.#dirty = true;
      this.#isFirstUse = false;
      session?.end();
      await this.#killAll();
      this.startMainCommand();
      this.#dirty = false;
    });
  }

  /** `/freeze` and `/thaw`. */
  setPaused(isPaused: boolean, body: string): Promise<void> {
    return this.#inOrder(async () => {
      const message = Message.parse(body);
      const present = this.#ownerOf(message);
      const turn = message.count("turn");
      if (turn <= present.turn) return;
      if (message.flag("fresh")) await this.#killAll();
      if (isPaused) await this.#hold(present, "pause");
      else {
        for (const hold of present.holds) if (hold !== "pause") hold.cancel?.();
        this.#release(present, "pause");
      }
      present.turn = turn;
    });
  }

  save(body: string): Promise<Save> {
    return this.#inOrder(async () => {
      const message = Message.parse(body);
      const present = this.#ownerOf(message);
      const isTied = message.has("turn");
      if (!this.#isFirstUse) throw reused();
      if (isTied && message.count("turn") !== present.turn)
        throw new Failure("aborted", "the sandbox has been resumed");
      const archiver = await this.#loadArchiver();
      const { accessToken: _, logCommands: __, ...settings } = present.session.settings;
      const hold: { cancel?(): void } = {};
      await this.#hold(present, hold);
      try {
        const options = { settings, maxEntries: message.count("maxEntries") };
        const save = await archiver.save(
          message.text("transfer"),
          message.texts("scratch"),
          options,
        );
        if (isTied) hold.cancel = save.cancel;
        void save.over.then(() => this.#inOrder(async () => this.#release(present, hold)));
        return save;
      } catch (error) {
        this.#release(present, hold);
        throw error;
      }
    });
  }

  async saveResult(body: string): Promise<SaveResult> {
    return (await this.#loadArchiver()).resultOf(Message.parse(body).text("transfer"));
  }

  restore(request: string, bytes: AsyncIterable<Uint8Array>): Promise<void> {
    return this.#inOrder(async () => {
      if (this.#present || this.#dirty || this.#restored) throw belongsToAnother();
      if (!this.#isFirstUse) throw reused();
      const scratch = Message.parse(request).texts("scratch");
      this.#dirty = true;
      this.#servedPorts = this.#mainCommand.length > 0 ? listeningPorts() : new Set();
      await this.#killAll();
      this.#restored = await (await this.#loadArchiver()).restore(scratch, bytes);
      this.#dirty = false;
    });
  }

  async stop(): Promise<void> {
    this.session?.end();
    this.#children.signalAll("SIGTERM");
    this.#present?.thaw?.();
    if (!(await this.#children.allEnded(STOP_GRACE_MS))) this.#children.signalAll("SIGKILL");
  }

  #newSession(settings: Settings): Session {
    const session = new Session(settings, this.#children);
    session.loopback.noteOthers();
    return session;
  }

  /** A request may be held for this sandbox, and is sent on as soon as we answer. */
  async #serveAgain(): Promise<void> {
    if (!this.#isMainStopped) return;
    this.#restartMainCommand();
    await untilListening(this.#servedPorts, SERVE_AGAIN_MS);
  }

  #ownerOf(message: Message): Present {
    const present = this.#present;
    if (present && isSameSecret(message.text("accessToken"), present.session.settings.accessToken))
      return present;
    throw belongsToAnother();
  }

  async #hold(present: Present, hold: "pause" | object): Promise<void> {
    if (!present.thaw) {
      await this.#archiver?.indexed;
      present.session.setFrozen(true);
      present.thaw = await freeze().catch((error) => {
        present.session.setFrozen(false);
        throw error;
      });
    }
    present.holds.add(hold);
  }

  #release(present: Present, hold: "pause" | object): void {
    present.holds.delete(hold);
    if (present.holds.size > 0 || present !== this.#present) return;
    present.thaw?.();
    present.thaw = undefined;
    present.session.setFrozen(false);
    if (this.#isMainStopped) startTemplate(present.session);
    this.#restartMainCommand();
  }

  async #killAll(): Promise<void> {
    await this.#archiver?.indexed;
    this.#isMainStopped = true;
    await this.#children.killAll();
  }

  /** The sandbox may have removed the program, which must not cost it its other files. */
  #restartMainCommand(): void {
    try {
      if (this.#isMainStopped) this.startMainCommand();
    } catch (error) {
      console.error(`davit agent: ${messageOf(error)}`);
    }
  }

  async #loadArchiver(): Promise<Archiver> {
    const { Archiver } = await import("./snapshot/archiver.ts");
    this.#archiver ??= new Archiver(this.#children);
    return this.#archiver;
  }

  #inOrder<T>(change: () => Promise<T>): Promise<T> {
    const done = this.#queue.then(change);
    this.#queue = done.catch(() => {});
    return done;
  }
}

function settingsOf(message: Message, saved: SavedSettings | undefined): Settings {
  const accessToken = message.text("accessToken");
  if (!accessToken) throw invalid("accessToken is required");
  return {
    ...saved,
    accessToken,
    privateLoopback: message.flag("privateLoopback") || saved?.privateLoopback,
    logCommands: message.flag("logCommands") || undefined,
    envVars: { ...saved?.envVars, ...message.environment("envVars") },
    defaultUser: message.text("defaultUser") || saved?.defaultUser,
    defaultWorkdir: message.text("defaultWorkdir") || saved?.defaultWorkdir,
  };
}

/** A new volume belongs to root. A Pod that is not root needs an `fsGroup` instead. */
function openToAll(path: string): void {
  try {
    if ((statSync(path).mode & 0o777) === 0o755) chmodSync(path, 0o777);
  } catch (error) {
    console.error(`davit agent: ${messageOf(error)}`);
  }
}

/** False if the sandbox's template has nothing to start. */
function startTemplate(session: Session): boolean {
  if (!session.settings.startCommand && !session.settings.readyCommand) return false;
  session.starting = import("./template/start.ts").then((it) => it.startTemplate(session));
  session.starting.catch((error) => console.error(`davit agent: ${messageOf(error)}`));
  return true;
}

function belongsToAnother(): Failure {
  return new Failure("already_exists", "the agent belongs to another sandbox");
}

function reused(): Failure {
  return new Failure(
    "failed_precondition",
    "its Pod was recycled, and holds an earlier user's files",
  );
}
