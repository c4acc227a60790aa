import { type Logger as PinoLogger, pino } from "pino";
import { messageWithCauses } from "../lib/errors.ts";
import { escapeControls } from "../lib/text.ts";

/** Messages are fixed sentences; what varies goes into the fields. Never pass an object's data. */
export type Logger = PinoLogger;

export interface LogSettings {
  readonly level: string;
  readonly format: "auto" | "json" | "text";
}

export function createLogger(
  { level, format }: LogSettings,
  write: (line: string) => unknown = (line) => process.stderr.write(line),
): Logger {
  const readable = format === "text" || (format === "auto" && process.stderr.isTTY);
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }), log: withErrorAsText },
    },
    { write: (line) => void write(escapeControls(readable ? readableLine(line) : line)) },
  );
}

/** Never the error itself: clients hang a failed command's arguments on it, such as passwords. */
function withErrorAsText(fields: Record<string, unknown>): Record<string, unknown> {
  const { err } = fields;
  if (err === undefined) return fields;
  const frames = err instanceof Error ? err.stack?.match(/(?<=^ +at ).*/gm) : undefined;
  return { ...fields, err: messageWithCauses(err), stack: frames?.join(" < ") };
}

function readableLine(json: string): string {
  const { time, level, msg, ...fields } = JSON.parse(json) as Record<string, unknown>;
  const pairs = Object.entries(fields).map(([name, value]) => {
    const plain = typeof value === "string" && /^[\w./:@-]+$/.test(value);
    return ` ${name}=${plain ? value : JSON.stringify(value)}`;
  });
  return `${String(time).slice(11, 23)} ${String(level).toUpperCase().padEnd(5)} ${msg}${pairs.join("")}\n`;
}
