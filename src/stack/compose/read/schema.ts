// The keys of a compose file that davit reads. Others pass, to be judged once the files are merged.
import { z } from "zod";
import { mapOf } from "../../../lib/validation.ts";
import {
  amount,
  bytes,
  count,
  flag,
  mode,
  mountOf,
  parsed,
  portsOf,
  seconds,
  text,
  wordsOf,
} from "./forms.ts";

/** Picks a form by the value's type, so that a fault is worded for the form that was meant. */
function either<A, B>(
  isFirst: (it: unknown) => boolean,
  first: z.ZodType<A>,
  second: z.ZodType<B>,
) {
  return z.unknown().transform((value, context): A | B => {
    const result = (isFirst(value) ? first : second).safeParse(value);
    for (const issue of result.error?.issues ?? []) context.addIssue({ ...issue });
    return result.data as A | B;
  });
}

const isShort = (it: unknown) => typeof it !== "object";
const named = <T extends z.ZodType>(value: T) => mapOf(z.string(), value);
const listOf = <T>(item: z.ZodType<T>) =>
  z.preprocess((it) => (typeof it === "string" ? [it] : it), z.array(item));
const open = <Shape extends z.ZodRawShape>(shape: Shape) => z.looseObject(shape).partial();
const orEmpty = <T>(schema: z.ZodType<T>) => z.preprocess((it) => it ?? {}, schema);
/** A list of names stands for a map of them to nothing. */
const namesOr = <T>(value: z.ZodType<T>) =>
  z.preprocess(
    (it) => (Array.isArray(it) ? Object.fromEntries(it.map((name) => [name, null])) : it),
    named(orEmpty(value)),
  );

const command = either(
  isShort,
  parsed(
    wordsOf,
    "has an open quote, or one of ; & | < > ( ) `, and Compose runs no shell; write it as [sh, -c, '…']",
  ),
  z.array(text).nullable(),
);

const longPort = z.looseObject({
  target: count.pipe(z.int().min(1).max(65_535)),
  published: text.optional(),
  host_ip: text.optional(),
  protocol: z.enum(["tcp", "udp", "sctp"]).default("tcp"),
});

export const mount = z.looseObject({
  type: text,
  source: text.optional(),
  target: text,
  read_only: flag.optional(),
  volume: open({ nocopy: flag }).optional(),
});

export const grant = z.looseObject({
  source: text,
  target: text.optional(),
  uid: text.optional(),
  gid: text.optional(),
  mode: mode.optional(),
});
const grants = z.array(z.preprocess((it) => (isShort(it) ? { source: it } : it), grant));

export const envFile = z.looseObject({
  path: text,
  required: flag.default(true),
  format: z.literal("raw").optional(),
});

export const dependency = z.looseObject({
  condition: z
    .enum(["service_started", "service_healthy", "service_completed_successfully"])
    .optional(),
  required: flag.optional(),
  restart: flag.optional(),
});

export const healthcheck = open({
  test: either(
    isShort,
    text.transform((line) => ["CMD-SHELL", line]),
    z.array(text),
  ),
  interval: seconds,
  timeout: seconds,
  retries: count,
  start_period: seconds,
  start_interval: seconds,
  disable: flag,
});

export const share = open({ cpus: amount, memory: bytes });
export const resources = open({ limits: share, reservations: share });
export const restartPolicy = open({
  condition: z.enum(["none", "no", "on-failure", "any", "always", "unless-stopped"]),
  max_attempts: count,
});
export const deploy = open({
  mode: text,
  replicas: count,
  resources,
  restart_policy: restartPolicy,
});
export const attachment = open({ aliases: z.array(text) });

export const service = open({
  image: text,
  command,
  entrypoint: command,
  working_dir: text,
  user: text,
  environment: either(Array.isArray, z.array(text), named(text.nullable())),
  env_file: listOf(z.preprocess((it) => (isShort(it) ? { path: it } : it), envFile)),
  ports: z.array(
    either(
      isShort,
      parsed(portsOf, 'must be a port such as "8080:80"'),
      longPort.transform((it) => [it]),
    ),
  ),
  expose: z.array(text),
  volumes: z.array(z.preprocess((it) => (typeof it === "string" ? mountOf(it) : it), mount)),
  tmpfs: listOf(text),
  shm_size: bytes,
  secrets: grants,
  configs: grants,
  healthcheck,
  depends_on: namesOr(dependency),
  links: z.array(text),
  networks: namesOr(attachment),
  container_name: text,
  hostname: text,
  restart: text.pipe(
    z
      .string()
      .regex(
        /^(no|false|always|unless-stopped|on-failure(:\d+)?)$/,
        "must be no, always, unless-stopped or on-failure",
      ),
  ),
  deploy,
  scale: count,
  cpus: amount,
  mem_limit: bytes,
  mem_reservation: bytes,
  stop_grace_period: seconds,
  cap_add: z.array(text),
  cap_drop: z.array(text),
  read_only: flag,
  privileged: flag,
  security_opt: z.array(text),
  profiles: z.array(text),
  extends: z.preprocess(
    (it) => (isShort(it) ? { service: it } : it),
    z.strictObject({ service: text, file: text.optional() }),
  ),
  "x-davit": z.strictObject({ exposure: z.enum(["internal", "public"]), job: flag }).partial(),
});

export const volume = open({
  name: text,
  external: either(isShort, flag, z.looseObject({})),
  driver: text,
  "x-davit": z.strictObject({ sizeGiB: count, retention: text }).partial(),
});

export const content = open({
  name: text,
  file: text,
  environment: text,
  content: text,
  external: either(isShort, flag, z.looseObject({})),
});

export const composeFile = open({
  name: text,
  version: z.unknown(),
  services: named(orEmpty(service)).nullable(),
  volumes: named(orEmpty(volume)).nullable(),
  secrets: named(content).nullable(),
  configs: named(content).nullable(),
  networks: named(orEmpty(z.looseObject({}))).nullable(),
  "x-davit": z
    .strictObject({
      podDefaults: z.unknown(),
      storageClassName: z.unknown(),
      networking: z.unknown(),
    })
    .partial(),
});
