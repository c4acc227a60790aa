// An object store in an S3 bucket.

import type { Clock } from "../lib/clock.ts";
import type { S3Settings } from "../runtime/config/object-store.ts";
import type { S3Keys } from "./s3-keys.ts";
import { type ObjectStore, type StoredObject, StoreError, storeFailure } from "./store.ts";

const REQUEST_TIMEOUT_MS = 60_000;
/** How soon a rotated Secret is noticed. A failure makes the next request read it at once. */
const REUSE_KEYS_MS = 60_000;

export class S3Store implements ObjectStore {
  readonly #prefix: string;
  #client: { until: number; ready: Promise<Bun.S3Client> } | undefined;

  constructor(
    readonly settings: S3Settings,
    readonly keys: () => Promise<S3Keys>,
    readonly clock: Clock,
  ) {
    this.#prefix = settings.prefix.replace(/[^/]$/, "$&/");
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    await this.#request("write", (client) => client.write(this.#prefix + key, bytes));
  }

  get(key: string): Promise<Uint8Array | undefined> {
    return this.#request("read", (client) =>
      client
        .file(this.#prefix + key)
        .bytes()
        .catch((error) => (error.code === "NoSuchKey" ? undefined : Promise.reject(error))),
    );
  }

  async *list(prefix: string): AsyncGenerator<StoredObject> {
    let continuationToken: string | undefined;
    do {
      const options = { prefix: this.#prefix + prefix, continuationToken };
      const page = await this.#request("list", (client) => client.list(options));
      for (const { key, lastModified = "", size = 0 } of page.contents ?? [])
        yield { key: key.slice(this.#prefix.length), modifiedAt: Date.parse(lastModified), size };
      continuationToken = page.nextContinuationToken;
    } while (continuationToken);
  }

  async delete(key: string): Promise<void> {
    await this.#request("delete", (client) => client.delete(this.#prefix + key));
  }

  async #request<T>(verb: string, send: (client: Bun.S3Client) => Promise<T>): Promise<T> {
    const now = this.clock.monotonic();
    if (!this.#client || now > this.#client.until) {
      const { bucket, endpoint, region } = this.settings;
      const ready = this.keys().then(
        (keys) => new Bun.S3Client({ bucket, endpoint, region, ...keys }),
      );
      this.#client = { until: now + REUSE_KEYS_MS, ready };
    }
    try {
      return await this.clock.within(REQUEST_TIMEOUT_MS, this.#client.ready.then(send), () => {
        throw new StoreError(`The object store did not answer in ${REQUEST_TIMEOUT_MS / 1000} s.`);
      });
    } catch (error) {
      this.#client = undefined;
      throw storeFailure(verb, error);
    }
  }
}
