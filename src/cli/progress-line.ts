// How far a long command is, on standard error.

/** In a log, where a line cannot be written over. */
const LINE_EVERY_MS = 5000;
const CLEAR_LINE = "\r\x1b[K";

export class ProgressLine implements Disposable {
  #shownAt = Number.NEGATIVE_INFINITY;

  show(text: string): void {
    const { stderr } = process;
    if (!stderr.isTTY && performance.now() - this.#shownAt < LINE_EVERY_MS) return;
    this.#shownAt = performance.now();
    stderr.write(stderr.isTTY ? CLEAR_LINE + text : `${text}\n`);
  }

  [Symbol.dispose](): void {
    if (process.stderr.isTTY && this.#shownAt > 0) process.stderr.write(CLEAR_LINE);
  }
}

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power > 0 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
