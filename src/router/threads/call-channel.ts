// Calls with answers, both ways, over postMessage.
import { messageOf } from "../../lib/errors.ts";

export type Methods<Calls> = { [Name in keyof Calls]: (...args: never[]) => unknown };

export type Envelope =
  | { readonly id: number; readonly method: string; readonly args: never[] }
  | { readonly id: number; readonly method?: undefined; readonly value?: unknown; error?: string };

export class CallChannel<Remote extends Methods<Remote>, Local extends Methods<Local>> {
  readonly #post: (envelope: Envelope) => void;
  readonly #local: Local;
  readonly #pending = new Map<number, PromiseWithResolvers<unknown>>();
  #nextId = 0;
  #closed: Error | undefined;

  constructor(post: (envelope: Envelope) => void, local: Local) {
    this.#post = post;
    this.#local = local;
  }

  call<Name extends keyof Remote & string>(method: Name, ...args: Parameters<Remote[Name]>) {
    const answer = Promise.withResolvers<unknown>();
    if (this.#closed) {
      answer.reject(this.#closed);
    } else {
      this.#pending.set(this.#nextId, answer);
      this.#post({ id: this.#nextId++, method, args });
    }
    return answer.promise as Promise<Awaited<ReturnType<Remote[Name]>>>;
  }

  async receive(envelope: Envelope): Promise<void> {
    const { id } = envelope;
    if (envelope.method === undefined) {
      const answer = this.#pending.get(id);
      this.#pending.delete(id);
      if (envelope.error === undefined) answer?.resolve(envelope.value);
      else answer?.reject(new Error(envelope.error));
      return;
    }
    let answer: Envelope;
    try {
      answer = { id, value: await this.#local[envelope.method as keyof Local](...envelope.args) };
    } catch (error) {
      answer = { id, error: messageOf(error) };
    }
    if (!this.#closed) this.#post(answer);
  }

  close(reason: Error): void {
    this.#closed = reason;
    for (const answer of this.#pending.values()) answer.reject(reason);
    this.#pending.clear();
  }
}
