// An API server in memory, for races whose order a test must choose. It has resource versions,
// conditional writes, watches and pages, and no validation: effects belong on the local cluster.

import { KubeClient } from "../../src/kube/client.ts";
import { Informers } from "../../src/kube/informers.ts";
import { ApiError } from "../../src/kube/transport.ts";
import { instant } from "../../src/lib/clock.ts";
import { EventRecorder } from "../../src/runtime/controller/events.ts";
import { createLogger } from "../../src/runtime/log.ts";
import { Supervisor } from "../../src/runtime/process/supervisor.ts";
import { settle, TestClock } from "./clock.ts";

const PATH =
  /^\/(?:api\/v1|apis\/[^/]+\/[^/]+)(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/([^/]+))?/;

const refuse = (status, reason) => new ApiError(status, reason, `${status} ${reason}`);

export function merge(target, patch) {
  if (typeof patch !== "object" || patch === null || Array.isArray(patch)) return patch;
  const entries = Object.entries({ ...target, ...patch })
    .filter(([, value]) => value !== null)
    .map(([key, value]) => [key, Object.hasOwn(patch, key) ? merge(target?.[key], value) : value]);
  return Object.fromEntries(entries);
}

function patched(object, body) {
  if (!Array.isArray(body)) return merge(object, body);
  const result = structuredClone(object);
  for (const { op, path, value } of body.filter((it) => it.op !== "test")) {
    const [, top, field] = path.split("/");
    result[top] = { ...result[top], [field]: op === "remove" ? undefined : value };
  }
  return result;
}

function selects(selector, { metadata: { labels = {} } }) {
  return (selector?.match(/[^,(]+(\([^)]*\))?/g) ?? []).every((term) => {
    const [, key, values] = /^([^= ]+)(?:=| in \()?([^)]+)?/.exec(term);
    return values === undefined ? key in labels : values.split(",").includes(labels[key]);
  });
}

export class FakeApi {
  readonly clock = new TestClock();
  #version = 1;
  #objects = new Map();
  #events = [];
  #watches = new Set();
  #ended = new AbortController();
  /** The test's own client. */
  readonly kube = this.connect().kube;

  /** One process's connection, with its own faults and its own lag. */
  connect() {
    const client = {
      requests: [],
      /** While true, its watches deliver nothing. `catchUp` ends that. */
      lagging: false,
      /** Replace it to fail, delay or answer a request. `run` carries the request out. */
      intercept: (_request, run) => run(),
      writes: (plural) =>
        client.requests.filter(({ method, path }) => method && path.includes(`/${plural}`)),
      catchUp: () => {
        client.lagging = false;
        this.#deliver();
        return settle();
      },
      /** Holds the next request that matches until the result is called. */
      hold: (matches) => {
        const { promise, resolve } = Promise.withResolvers();
        const before = client.intercept;
        client.intercept = (request, run) => {
          if (!matches(request)) return before(request, run);
          client.intercept = before;
          return promise.then(run);
        };
        return () => {
          resolve();
          return settle();
        };
      },
    };
    const send = async (request) => {
      request.signal?.throwIfAborted();
      request.guard?.();
      client.requests.push(request);
      return client.intercept(request, async () => this.#answer(request, client));
    };
    const transport = { clock: this.clock, server: "fake", send };
    return Object.assign(client, {
      kube: new KubeClient(transport, { signal: this.#ended.signal }),
    });
  }

  /** What the process gives a part, on a connection of its own. */
  process(config = {}) {
    const client = this.connect();
    const stop = new AbortController();
    const signal = AbortSignal.any([stop.signal, this.#ended.signal]);
    const kube = client.kube.within({ signal });
    const logged = [];
    const log = createLogger({ level: "info", format: "json" }, (line) =>
      logged.push(JSON.parse(line)),
    );
    const informers = new Informers(kube, log);
    const context = {
      config: { namespace: "davit-system", folder: ".", ...config },
      log,
      signal,
      kube,
      clock: this.clock,
      events: new EventRecorder(kube, log),
      watch: (resource, options = {}, until = signal) => informers.watch(resource, options, until),
    };
    const supervisor = new Supervisor();
    const leader = supervisor.leaderOf(context, () => signal.throwIfAborted());
    return { client, context, leader, supervisor, logged, stop: () => stop.abort() };
  }

  [Symbol.dispose]() {
    this.#ended.abort();
  }

  #answer({ method = "GET", path, query = {}, body: given, contentType, signal }, client) {
    const [, namespace, plural, name = given?.metadata?.name] = PATH.exec(path) ?? [];
    if (!plural) return Response.json({ items: [] });
    const key = `${plural}/${namespace ?? ""}/${name}`;
    const shows = (at, object) =>
      at.startsWith(`${plural}/${namespace ? `${namespace}/` : ""}`) &&
      selects(query.labelSelector, object);
    if (query.watch) return this.#watch(client, shows, query, signal);
    if (!name) return this.#list(shows, query);
    const live = this.#objects.get(key);
    const body = given && JSON.parse(JSON.stringify(given));
    if (method === "POST" && live) throw refuse(409, "AlreadyExists");
    if (!live && (method === "POST" || contentType?.includes("apply"))) {
      const assigned = {
        uid: crypto.randomUUID(),
        creationTimestamp: instant(this.clock.now()),
        generation: 1,
      };
      const made = merge(body, { metadata: assigned });
      return query.dryRun ? Response.json(made) : this.#store(key, made);
    }
    if (!live) throw refuse(404, "NotFound");
    if (method === "GET") return Response.json(live);
    const condition = body.preconditions ?? body.metadata ?? {};
    if (
      ["uid", "resourceVersion"].some((it) => condition[it] && condition[it] !== live.metadata[it])
    )
      throw refuse(409, "Conflict");
    return this.#change(key, live, { method, query, body });
  }

  #change(key, live, { method, query, body }) {
    const deleted = { metadata: { deletionTimestamp: instant(this.clock.now()) } };
    const next = method === "PUT" ? body : patched(live, method === "DELETE" ? deleted : body);
    const { deletionTimestamp, finalizers = [] } = next.metadata;
    const isFinalized = method === "DELETE" || live.metadata.finalizers?.length > 0;
    if (deletionTimestamp && isFinalized && finalizers.length === 0)
      return this.#store(key, undefined);
    if (query.dryRun) return Response.json(next);
    const generation = live.metadata.generation + Number(!Bun.deepEquals(next.spec, live.spec));
    return this.#store(key, merge(next, { metadata: { generation } }));
  }

  #store(key, object) {
    const before = this.#objects.get(key);
    const stored = merge(object ?? before, {
      metadata: { resourceVersion: String(++this.#version) },
    });
    if (object) this.#objects.set(key, stored);
    else this.#objects.delete(key);
    this.#events.push({ key, before, stored, isGone: !object });
    // As over a network, the reply comes before the event.
    setImmediate(() => this.#deliver());
    return Response.json(stored);
  }

  #list(shows, { limit, continue: from = 0 }) {
    const all = [...this.#objects]
      .filter(([key, object]) => shows(key, object))
      .map(([, it]) => it);
    const end = Number(from) + limit;
    const metadata = {
      resourceVersion: String(this.#version),
      continue: end < all.length ? String(end) : undefined,
    };
    return Response.json({ items: all.slice(Number(from), end), metadata });
  }

  #watch(client, shows, { resourceVersion, timeoutSeconds }, signal) {
    const start = (stream) => {
      const watch = { client, shows, stream, next: Number(resourceVersion) - 1 };
      const end = () => this.#watches.delete(watch) && stream.close();
      this.#watches.add(watch);
      this.clock.after(timeoutSeconds * 1000, end);
      signal.addEventListener("abort", end);
      this.#deliver();
    };
    return new Response(new ReadableStream({ start }));
  }

  #deliver() {
    for (const watch of [...this.#watches].filter(({ client }) => !client.lagging)) {
      for (const { key, before, stored, isGone } of this.#events.slice(watch.next)) {
        const [was, is] = [before && watch.shows(key, before), !isGone && watch.shows(key, stored)];
        const event = { type: is ? (was ? "MODIFIED" : "ADDED") : "DELETED", object: stored };
        if (was || is) watch.stream.enqueue(Buffer.from(`${JSON.stringify(event)}\n`));
      }
      watch.next = this.#events.length;
    }
  }
}
