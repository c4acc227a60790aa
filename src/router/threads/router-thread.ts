// The main thread's end of one router thread.
import { workerUrl } from "../../lib/worker-url.ts";
import { CallChannel, type Methods } from "./call-channel.ts";

export class RouterThread<Thread extends Methods<Thread>, Main extends Methods<Main>> {
  readonly calls: CallChannel<Thread, Main>;
  /** Resolves with the reason, however the thread ends. */
  readonly ended: Promise<string>;
  isListening = false;
  readonly #worker: Worker;
  #reason = "it exited";

  constructor(entry: `router/${string}.worker`, main: Main) {
    this.#worker = new Worker(workerUrl(entry));
    this.calls = new CallChannel((envelope) => this.#worker.postMessage(envelope), main);
    this.#worker.onmessage = ({ data }) => this.calls.receive(data);
    this.#worker.onerror = ({ message }) => this.stop(message);
    this.ended = new Promise((resolve) => {
      this.#worker.addEventListener("close", () => {
        this.#close(this.#reason);
        resolve(this.#reason);
      });
    });
  }

  stop(reason: string): Promise<string> {
    this.#close(reason);
    this.#worker.terminate();
    return this.ended;
  }

  #close(reason: string): void {
    this.#reason = reason;
    this.isListening = false;
    this.calls.close(new Error(`a router thread ended: ${reason}`));
  }
}
