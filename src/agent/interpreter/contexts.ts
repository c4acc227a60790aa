// A sandbox's contexts. Each keeps the state of one language in a kernel, and runs a cell at a time.

import { LIMITS } from "../limits.ts";
import { Failure, tooMany } from "../protocol/failure.ts";
import type { Session } from "../session.ts";
import { type Cell, Kernel, type Listener } from "./kernel.ts";

const ALIASES: Readonly<Record<string, string>> = {
  "": "python",
  js: "javascript",
  ts: "typescript",
};

export function languageOf(asked: string): string {
  const name = asked.trim().toLowerCase();
  return Object.hasOwn(ALIASES, name) ? (ALIASES[name] as string) : name;
}

export class Context {
  readonly id = crypto.randomUUID();
  #kernel: Kernel | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    readonly language: string,
    readonly cwd: string,
    private readonly session: Session,
  ) {}

  toJSON() {
    return { id: this.id, language: this.language, cwd: this.cwd };
  }

  /** A kernel starts when it is first needed, and again after it has died. */
  async start(): Promise<Kernel> {
    while (this.session.frozen) await this.session.frozen;
    if (!this.#kernel?.isAlive)
      this.#kernel = new Kernel(this.language, this.cwd, this.session.caller(""));
    const kernel = this.#kernel;
    await kernel.started.catch((error) => {
      if (this.#kernel === kernel) this.stop();
      throw error;
    });
    return kernel;
  }

  run(cell: Cell, listener: Listener, abandoned: AbortSignal): Promise<void> {
    const done = this.#turn.then(async () => {
      if (!abandoned.aborted) await (await this.start()).run(cell, listener, abandoned);
    });
    this.#turn = done.catch(() => undefined);
    return done;
  }

  stop(): void {
    this.#kernel?.kill();
    this.#kernel = undefined;
  }
}

export class Contexts {
  readonly #byId = new Map<string, Context>();
  readonly #defaults = new Map<string, Context>();

  constructor(private readonly session: Session) {}

  list(): Context[] {
    this.#defaultOf("python");
    return [...this.#byId.values()];
  }

  get(id: string): Context {
    const context = this.#byId.get(id);
    if (!context) throw new Failure("not_found", `Context ${id.slice(0, 64)} not found`);
    return context;
  }

  create(language: string, cwd: string): Promise<Context> {
    return this.#started(this.#add(language, cwd));
  }

  /** The context of cells that name none. */
  defaultFor(language: string): Promise<Context> {
    return this.#started(this.#defaultOf(language));
  }

  remove(context: Context): void {
    context.stop();
    this.#byId.delete(context.id);
    if (this.#defaults.get(context.language) === context) this.#defaults.delete(context.language);
  }

  #defaultOf(language: string): Context {
    return this.#defaults.getOrInsertComputed(language, () => this.#add(language, ""));
  }

  #add(language: string, cwd: string): Context {
    if (this.#byId.size >= LIMITS.contexts) throw tooMany("contexts", LIMITS.contexts);
    const context = new Context(language, this.session.caller("").resolve(cwd), this.session);
    this.#byId.set(context.id, context);
    return context;
  }

  async #started(context: Context): Promise<Context> {
    await context.start().catch((error) => {
      this.remove(context);
      throw error;
    });
    return context;
  }
}
