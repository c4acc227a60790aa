export const DURATION = /^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$/;
/** The look-behind keeps it from starting again at every digit of a long number. */
const AMOUNT_AND_UNIT = /(?<![0-9.])([0-9.]+)(ms|s|m|h)/g;
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
/** As good as for ever, and still a valid date when it is added to the present. */
const CENTURY_MS = 100 * 365 * 86_400_000;

/** Reads text such as `90s` or `1h30m`. */
export function durationMs(text: string): number {
  let total = 0;
  for (const [, amount, unit = ""] of text.matchAll(AMOUNT_AND_UNIT)) {
    total += Number(amount) * (UNIT_MS[unit] ?? 0);
  }
  return Math.min(total, CENTURY_MS);
}

/** An age as kubectl shows it: `45s`, `12m`, `3h`, `9d`. */
export function formatAge(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}
