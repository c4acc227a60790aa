// An id starts with the second it was made in, so that a router can tell a sandbox that it has not
// heard of yet from one that does not exist.

const TIME_DIGITS = 7;
/** Five bits each. */
const RANDOM_DIGITS = 25;
const SHAPE = new RegExp(`^[0-9a-z]{${TIME_DIGITS}}[0-9a-v]{${RANDOM_DIGITS}}$`);

/** Make it just before the claim is written: routers wait only for an id that is seconds old. */
export function newSandboxId(now = Date.now()): string {
  const time = Math.floor(now / 1000).toString(36);
  const random = crypto.getRandomValues(new Uint8Array(RANDOM_DIGITS));
  const digits = Array.from(random, (byte) => (byte % 32).toString(32));
  return time.padStart(TIME_DIGITS, "0") + digits.join("");
}

/** In milliseconds, negative if its maker's clock is ahead. Undefined if the id is not ours. */
export function sandboxIdAge(id: string, now: number): number | undefined {
  if (!SHAPE.test(id)) return undefined;
  return now - Number.parseInt(id.slice(0, TIME_DIGITS), 36) * 1000;
}

export function isSandboxId(text: string): boolean {
  return SHAPE.test(text);
}
