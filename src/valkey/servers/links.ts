// The connections to each instance's servers, kept from one pass to the next.
import { systemClock } from "../../lib/clock.ts";
import { Connection, type ServerAddress } from "../protocol/connection.ts";

/** How long a pass waits for a server that was silent last time too. */
const SECOND_CHANCE_MS = 200;

export class ServerLink {
  /** What has been sent over this connection and cannot be read back. */
  readonly sent = new Set<string>();
  #connection: Promise<Connection> | undefined;
  #silence: Error | undefined;
  #isExpired = false;

  /** Runs `read` on the open connection, or on a new one. */
  async observe<T>(
    target: ServerAddress,
    read: (connection: Connection) => Promise<T>,
  ): Promise<T> {
    if (this.#isExpired) this.close();
    this.#isExpired = false;
    const reading = this.#connect(target).then(read);
    const silence = this.#silence;
    reading.then(
      () => (this.#silence = undefined),
      (error: Error) => (this.#silence = error),
    );
    if (!silence) return reading;
    // The attempt goes on, and a later pass finds its result.
    return systemClock.within(SECOND_CHANCE_MS, reading, () => Promise.reject(silence));
  }

  /** The connection serves until the next `observe`, which makes a new one. */
  expire(): void {
    this.#isExpired = true;
  }

  close(): void {
    this.#connection?.then((connection) => connection.close()).catch(() => undefined);
    this.#connection = undefined;
  }

  async #connect(target: ServerAddress): Promise<Connection> {
    const known = await this.#connection?.catch((error: unknown) => {
      this.#connection = undefined;
      throw error;
    });
    if (known?.isOpen) return known;
    this.sent.clear();
    const opening = Connection.open(target);
    this.#connection = opening;
    return opening.catch((error: unknown) => {
      if (this.#connection === opening) this.#connection = undefined;
      throw error;
    });
  }
}

export class ServerLinks {
  readonly #groups = new Map<string, Map<string, ServerLink>>();

  constructor(until: AbortSignal) {
    until.addEventListener("abort", () => {
      for (const group of [...this.#groups.keys()]) this.drop(group);
    });
  }

  /** A link for each id. The group's other links are closed. */
  keep(group: string, ids: readonly string[]): Map<string, ServerLink> {
    const before = this.#groups.get(group);
    const links = new Map(ids.map((id) => [id, before?.get(id) ?? new ServerLink()]));
    for (const [id, link] of before ?? []) if (!links.has(id)) link.close();
    this.#groups.set(group, links);
    return links;
  }

  drop(group: string): void {
    this.keep(group, []);
    this.#groups.delete(group);
  }
}
