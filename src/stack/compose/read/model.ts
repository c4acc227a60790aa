// A compose file with one form for everything, so that files merge by one rule.
//
// Lists whose items have an identity become maps by it. Each map remembers where its keys were
// written, so a value can be blamed on its line however many files it has been merged through.

import { homedir } from "node:os";
import { posix, resolve } from "node:path";
import type { z } from "zod";
import { isMap } from "../../../workloads/spec/check.ts";
import type { Place } from "../findings.ts";
import type { PortMapping } from "./forms.ts";
import type * as schema from "./schema.ts";

type Written = z.output<typeof schema.service>;
type WrittenFile = z.output<typeof schema.composeFile>;
/** `Omit` would lose the known keys of a type that allows any. */
type Without<T, Keys> = { [Key in keyof T as Key extends Keys ? never : Key]: T[Key] };
export type Mount = z.output<typeof schema.mount>;
export type Grant = z.output<typeof schema.grant>;
export type Content = z.output<typeof schema.content>;

interface Keyed {
  /** Null takes the value from the user's own variables. */
  environment?: Record<string, string | null>;
  env_file?: Record<string, z.output<typeof schema.envFile>>;
  ports?: Record<string, PortMapping>;
  /** These three are by the path in the container. */
  volumes?: Record<string, Mount>;
  secrets?: Record<string, Grant>;
  configs?: Record<string, Grant>;
}

export type Service = Without<Written, keyof Keyed> & Keyed;
export type Model = Without<WrittenFile, "services"> & { services?: Record<string, Service> };

const places = new WeakMap<object, Map<string, Place>>();
/** A later file replaces these lists, and adds to all others. */
const REPLACED = ["command", "entrypoint", "test"];

/** Where `map[key]` was written. */
export function placeOf(map: object, key: string): Place {
  const place = places.get(map)?.get(key);
  if (!place) throw new Error(`${key} is not from a compose file`);
  return place;
}

/** A map's entries, each with its place. */
export function entriesOf<T>(map: Record<string, T> | null | undefined): [string, T, Place][] {
  return Object.entries(map ?? {}).map(([key, value]) => [key, value, placeOf(map ?? {}, key)]);
}

function mapFrom<T>(entries: readonly (readonly [string, T, Place])[]): Record<string, T> {
  const map = Object.fromEntries(entries.map(([key, value]) => [key, value]));
  places.set(map, new Map(entries.map(([key, , place]) => [key, place])));
  return map;
}

function located<T>(value: T, place: Place): T {
  if (!isMap(value) || places.has(value)) return value;
  const entries = Object.entries(value).filter(([, it]) => it !== undefined);
  return mapFrom(entries.map(([key, it]) => [key, located(it, place.at(key)), place.at(key)])) as T;
}

export function modelOf(written: WrittenFile, root: Place): Model {
  const services = Object.entries(written.services ?? {}).map(([name, service]) => [
    name,
    { ...service, ...keyedLists(service, root.at("services", name)) },
  ]);
  return located({ ...written, services: Object.fromEntries(services) }, root);
}

function keyedLists(service: Written, place: Place): Keyed {
  const keyed = <Item, Value>(
    field: string,
    items: Item[] | undefined,
    entries: (item: Item) => [string, Value][],
  ) =>
    items &&
    mapFrom(
      items.flatMap((item, i) => {
        const at = place.at(field, i);
        return entries(item).map(([key, value]) => [key, located(value, at), at] as const);
      }),
    );
  const { environment } = service;
  const under =
    (folder: string) =>
    (it: Grant): [string, Grant][] => [[posix.resolve(folder, it.target ?? it.source), it]];
  return {
    environment: Array.isArray(environment)
      ? keyed("environment", environment, (line) => [assignmentOf(line)])
      : environment,
    env_file: keyed("env_file", service.env_file, (it) => [[pathFrom(place, it.path), it]]),
    ports: keyed("ports", service.ports, (ports: PortMapping[]) =>
      ports.map((it) => [[it.host_ip, it.published, it.target, it.protocol].join(" "), it]),
    ),
    volumes: keyed("volumes", service.volumes, (it) => [[posix.resolve("/", it.target), it]]),
    secrets: keyed("secrets", service.secrets, under("/run/secrets")),
    configs: keyed("configs", service.configs, under("/")),
  };
}

function assignmentOf(line: string): [string, string | null] {
  const sign = line.indexOf("=");
  return sign < 0 ? [line, null] : [line.slice(0, sign), line.slice(sign + 1)];
}

/** A path on the user's machine, as written at `place`. */
export function pathFrom({ origin }: Place, written: string): string {
  return resolve(origin.folder, written.replace(/^~(?=\/|$)/, homedir));
}

/** Neither is changed. `whole` says that the values of this map replace, and do not merge. */
export function merged<T extends object>(base: T, over: T, whole = false): T {
  const entries = new Map(entriesOf(base as Record<string, unknown>).map((it) => [it[0], it]));
  for (const [key, value, place] of entriesOf(over as Record<string, unknown>)) {
    const [, earlier, first = place] = entries.get(key) ?? [];
    if (isMap(earlier) && isMap(value) && !whole) {
      const isOfService =
        place.path.length === 3 && ["volumes", "secrets", "configs"].includes(key);
      entries.set(key, [key, merged(earlier, value, isOfService), first]);
    } else if (Array.isArray(earlier) && Array.isArray(value) && !REPLACED.includes(key))
      entries.set(key, [key, [...new Set([...earlier, ...value])], place]);
    else if (value !== null || !isMap(earlier)) entries.set(key, [key, value, place]);
  }
  return mapFrom([...entries.values()]) as T;
}

/** A copy that lacks the key at `path`. */
export function without<T>(value: T, [step, ...rest]: readonly string[]): T {
  if (!isMap(value)) return value;
  const kept = entriesOf(value).filter(([key]) => key !== step || rest.length > 0);
  return mapFrom(
    kept.map(([key, it, place]) => [key, key === step ? without(it, rest) : it, place]),
  ) as T;
}

export function withServices(model: Model, services: [string, Service, Place][]): Model {
  const others = entriesOf(model).filter(([key]) => key !== "services");
  return mapFrom<unknown>([...others, ["services", mapFrom(services), placeOf(model, "services")]]);
}
