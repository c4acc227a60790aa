import pMap from "p-map";

/**
 * Maps `items` with at most `limit` calls under way. It throws the first failure only once all are
 * done, so that one bad item holds up no other and no write outlives its reconcile.
 */
export function inParallel<T, R>(
  items: readonly T[],
  limit: number,
  run: (item: T) => Promise<R>,
): Promise<R[]> {
  return pMap(items, run, { concurrency: limit, stopOnError: false }).catch(
    ({ errors }: AggregateError) => Promise.reject(errors[0]),
  );
}
