// Where davit keeps bytes: a folder or an S3 bucket. Keys are paths with `/` between their segments.

export interface StoredObject {
  readonly key: string;
  /** In epoch milliseconds. */
  readonly modifiedAt: number;
  readonly size: number;
}

/** Each call fails with a `StoreError`. An object fits in memory: see blobs.ts for what does not. */
export interface ObjectStore {
  /** Once this resolves the object is durable. It is never seen in part. */
  put(key: string, bytes: Uint8Array): Promise<void>;
  /** Undefined only if the store says that there is no such object. */
  get(key: string): Promise<Uint8Array | undefined>;
  /** `prefix` ends with a `/`. */
  list(prefix: string): AsyncIterable<StoredObject>;
  /** Succeeds also if there is no such object. */
  delete(key: string): Promise<void>;
}

/** Its message may be shown to a tenant, so paths and addresses stay in its `cause`. */
export class StoreError extends Error {}

export function storeFailure(verb: string, cause: unknown): StoreError {
  if (cause instanceof StoreError) return cause;
  const { code = "an unknown error" } = cause as { code?: string };
  const isFull = /^(ENOSPC|EDQUOT)$|StorageFull|QuotaExceeded/.test(code);
  const what = isFull ? "is full" : `could not ${verb} an object`;
  return new StoreError(`The object store ${what} (${code}).`, { cause });
}
