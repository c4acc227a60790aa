import { LIMITS } from "../limits.ts";

/** Resolves once the client has room for more, or has gone. */
export type SendLine = (value: object) => Promise<void>;

/** A reply of one JSON value to a line, which lasts as long as `write` does. */
export function jsonLines(
  request: Request,
  write: (send: SendLine, gone: AbortSignal) => Promise<void>,
): Response {
  const backlog = new ByteLengthQueuingStrategy({ highWaterMark: LIMITS.streamBacklogBytes });
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>(
    {},
    undefined,
    backlog,
  );
  const writer = writable.getWriter();
  const gone = new AbortController();
  const hungUp = Promise.withResolvers<void>();
  const onGone = (): void => {
    gone.abort();
    hungUp.resolve();
  };
  request.signal.addEventListener("abort", onGone);
  if (request.signal.aborted) onGone();
  const send: SendLine = async (value) => {
    if (gone.signal.aborted) return;
    await Promise.race([
      writer.write(Buffer.from(`${JSON.stringify(value)}\n`)).catch(onGone),
      hungUp.promise,
    ]);
  };
  void write(send, gone.signal).finally(() => writer.close().catch(onGone));
  return new Response(readable, { headers: { "content-type": "application/x-ndjson" } });
}
