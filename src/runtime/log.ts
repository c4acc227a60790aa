import { type Logger as PinoLogger, pino } from "pino";

/** Messages are fixed sentences; what varies goes into the fields. Never pass an object's data. */
export type Logger = PinoLogger;

export interface LogSettings {
  readonly level: string;
  readonly format: "auto" | "json" | "text";
}

export function createLogger({ level, format }: LogSettings): Logger {
  const readable = format === "text" || (format === "auto" && process.stderr.isTTY);
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      // Clients hang a failed command's arguments on their errors, and those may be passwords.
      serializers: {
        err: (error: unknown) => (error instanceof Error ? error.message : String(error)),
      },
    },
    { write: (line) => void process.stderr.write(readable ? readableLine(line) : line) },
  );
}

function readableLine(json: string): string {
  const { time, level, msg, ...fields } = JSON.parse(json) as Record<string, unknown>;
  const pairs = Object.entries(fields).map(([name, value]) => {
    const plain = typeof value === "string" && /^[\w./:@-]+$/.test(value);
    return ` ${name}=${plain ? value : JSON.stringify(value)}`;
  });
  return `${String(time).slice(11, 23)} ${String(level).toUpperCase().padEnd(5)} ${msg}${pairs.join("")}\n`;
}
