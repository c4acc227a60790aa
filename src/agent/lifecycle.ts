import { messageOf } from "../lib/errors.ts";
import { isSameSecret } from "./access.ts";
import { Children } from "./processes/children.ts";
import { describeExit } from "./processes/command.ts";
import { inheritedEnvironment, locate } from "./processes/program.ts";
import { Failure, invalid } from "./protocol/failure.ts";
import { Message } from "./protocol/message.ts";
import { Session } from "./session.ts";

/** How long processes have to act on TERM before the agent kills them. */
const STOP_GRACE_MS = 1000;

/** Which sandbox the agent belongs to, if any, and the template's command beneath it. */
export class Lifecycle {
  readonly #children = new Children();
  readonly #mainCommand: readonly string[];
  #present: { session: Session; initBody: string } | undefined;
  /** Stays set after a failed reset: the last sandbox's processes must never meet the next. */
  #dirty = false;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(mainCommand: readonly string[]) {
    this.#mainCommand = mainCommand;
  }

  get session(): Session | undefined {
    return this.#present?.session;
  }

  /** Throws if the command cannot be started. Its exit is only logged. */
  startMainCommand(): void {
    const [name] = this.#mainCommand;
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

  init(body: string): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#present && isSameSecret(body, this.#present.initBody)) return;
      if (this.#present || this.#dirty) {
        throw new Failure("already_exists", "the agent belongs to another sandbox");
      }
      const message = Message.parse(body);
      const settings = {
        accessToken: message.text("accessToken"),
        envVars: message.environment("envVars"),
        defaultUser: message.text("defaultUser"),
        defaultWorkdir: message.text("defaultWorkdir"),
      };
      if (!settings.accessToken) throw invalid("accessToken is required");
      this.#present = { session: new Session(settings, this.#children), initBody: body };
    });
  }

  reset(body: string): Promise<void> {
    return this.#inTurn(async () => {
      const token = Message.parse(body).text("accessToken");
      const { session } = this;
      if (!session && !this.#dirty) return;
      if (session && !isSameSecret(token, session.settings.accessToken)) {
        throw new Failure("already_exists", "the agent belongs to another sandbox");
      }
      this.#present = undefined;
      this.#dirty = true;
      session?.end();
      await this.#children.killAll();
      this.startMainCommand();
      this.#dirty = false;
    });
  }

  async stop(): Promise<void> {
    this.session?.end();
    this.#children.signalAll("SIGTERM");
    if (!(await this.#children.allEnded(STOP_GRACE_MS))) this.#children.signalAll("SIGKILL");
  }

  #inTurn(change: () => Promise<void>): Promise<void> {
    const done = this.#turn.then(change);
    this.#turn = done.catch(() => {});
    return done;
  }
}
