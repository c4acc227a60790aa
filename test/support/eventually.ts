/**
 * Repeats `probe` until it neither throws nor gives something falsy or an empty list, and returns
 * its value. A probe made of `expect`s alone must end with `return true`: see `eventuallyPasses`.
 */
export async function eventually<T>(
  probe: () => T | Promise<T>,
  { timeoutMs = 60_000, everyMs = 100 } = {},
): Promise<Exclude<NonNullable<T>, false>> {
  const deadline = performance.now() + timeoutMs;
  const timeout = new Error();
  for (;;) {
    let last: unknown;
    try {
      const value = await probe();
      if (Array.isArray(value) ? value.length > 0 : value) return value as never;
      last = `${probe} gave ${value}`;
    } catch (error) {
      last = error;
    }
    if (performance.now() > deadline) {
      timeout.message = `not within ${timeoutMs} ms: ${last}`;
      throw timeout;
    }
    await Bun.sleep(everyMs);
  }
}

/** Repeats `assertions` until they do not throw. */
export async function eventuallyPasses(assertions: () => unknown, options = {}): Promise<void> {
  await eventually(async () => {
    await assertions();
    return true;
  }, options);
}
