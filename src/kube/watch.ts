// One watch request, as a stream of events.
import { LineSplitter } from "../lib/streams.ts";
import { acceptMetadata, type KubeClient, type ListOptions, normalize } from "./client.ts";
import { type KubeObject, pathOf, type Resource } from "./resource.ts";
import { ApiError } from "./transport.ts";

/** How long past its `timeoutSeconds` a silent watch counts as alive. */
const GRACE_MS = 5000;

export interface WatchEvent<T> {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: T;
}

export interface WatchOptions extends ListOptions {
  readonly resourceVersion: string;
  readonly timeoutSeconds: number;
}

/** Returns when the server ends the watch, and throws if it breaks or stays silent too long. */
export async function watch<T extends KubeObject>(
  kube: KubeClient,
  resource: Resource<T>,
  options: WatchOptions,
  onEvent: (event: WatchEvent<T>) => void,
): Promise<void> {
  const { namespace, labelSelector, fieldSelector, resourceVersion, timeoutSeconds } = options;
  const stop = new AbortController();
  // A half-open connection reports nothing, so the server's timeout needs a local twin.
  const cancelDeadline = kube.transport.clock.after(timeoutSeconds * 1000 + GRACE_MS, () =>
    stop.abort(new Error("the watch went silent")),
  );
  try {
    const response = await kube.send({
      path: pathOf(resource, { namespace }),
      query: {
        watch: true,
        allowWatchBookmarks: true,
        resourceVersion,
        timeoutSeconds,
        labelSelector,
        fieldSelector,
      },
      accept: options.metadataOnly ? acceptMetadata("PartialObjectMetadata") : undefined,
      signal: stop.signal,
      timeoutMs: false,
    });
    const lines = new LineSplitter();
    for await (const chunk of response.body ?? []) {
      for (const line of lines.push(chunk)) onEvent(parseEvent(resource, line));
    }
    if (lines.unfinished) throw new Error("the watch ended inside an event");
  } finally {
    cancelDeadline();
    stop.abort();
  }
}

function parseEvent<T extends KubeObject>(resource: Resource<T>, line: string): WatchEvent<T> {
  let event:
    | WatchEvent<T>
    | { type: "ERROR"; object: { code: number; reason: string; message: string } };
  try {
    event = JSON.parse(line);
  } catch {
    // The parser's own message quotes the text, which may hold a Secret.
    throw new Error("the watch sent a line that is not JSON");
  }
  if (event.type === "ERROR") {
    throw new ApiError(event.object.code, event.object.reason, event.object.message);
  }
  return { type: event.type, object: normalize(resource, event.object) };
}
