// Puts a workload's variables and files together. This is the only code that sees secret values.
import { isUtf8 } from "node:buffer";
import { type Secret, secretValue } from "../../kube/builtin.ts";
import { sortedEntries } from "../names.ts";
import { MAX_FILE_BYTES, MAX_VARIABLE_BYTES } from "../spec/check.ts";
import { producerOf, type SecretKey, secretKeyOf, segmentsOf } from "../spec/references.ts";
import type { Scalar, Value, Workload } from "../spec/schema.ts";

export interface PendingValue {
  readonly reason: string;
  readonly message: string;
}

export interface Resolved {
  /** The variable's name or the file's path. */
  readonly name: string;
  readonly bytes: Buffer;
  readonly isSecret: boolean;
}

export interface ResolvedValues {
  readonly variables: readonly Resolved[];
  readonly files: readonly Resolved[];
  /** The UIDs of the Secrets that were read. */
  readonly sources: readonly string[];
  /** While there is one, the values have gaps and must not be applied. */
  readonly waits: readonly PendingValue[];
}

export interface Sources {
  readonly secrets: ReadonlyMap<string, Secret>;
  outputsOf(id: string): Readonly<Record<string, string>>;
}

export function resolveValues(workload: Workload, { secrets, outputsOf }: Sources): ResolvedValues {
  const waits = new Map<string, PendingValue>();
  const sources = new Set<string>();
  const lacking = (wait: PendingValue): Buffer => {
    waits.set(wait.message, wait);
    return Buffer.alloc(0);
  };

  function read(scalar: Scalar): Buffer {
    if (scalar.kind === "literal") return Buffer.from(scalar.value);
    const wanted = secretKeyOf(scalar);
    if (wanted) {
      const secret = secrets.get(wanted.name);
      if (secret) sources.add(secret.metadata.uid);
      return (secret && secretValue(secret, wanted.key)) ?? lacking(secretWait(wanted, secret));
    }
    const id = producerOf(scalar) ?? "";
    const output = scalar.kind === "output" ? outputsOf(id)[scalar.output] : undefined;
    if (output !== undefined) return Buffer.from(output);
    const message = `The load balancer of ${id} has no address yet, so its endpoint is unknown.`;
    return lacking({ reason: "OutputPending", message });
  }

  function resolve([name, value]: [string, Value]): Resolved {
    const segments = segmentsOf(value);
    const parts = segments.map((it) => (it.encode ? percentEncode(read(it)) : read(it)));
    return { name, bytes: Buffer.concat(parts), isSecret: segments.some(secretKeyOf) };
  }

  const variables = sortedEntries(workload.environment).map(resolve);
  const files = sortedEntries(workload.files).map(resolve);
  return {
    variables,
    files,
    sources: [...sources].sort(),
    waits: [...waits.values(), ...unfit(variables, files)],
  };
}

function secretWait({ name, key, valkey }: SecretKey, secret: Secret | undefined): PendingValue {
  if (secret) {
    const message = `The Secret ${name} has no key "${key}". Add it, or correct the reference.`;
    return { reason: "SecretKeyNotFound", message };
  }
  if (!valkey)
    return { reason: "SecretNotFound", message: `The Secret ${name} does not exist. Create it.` };
  const message = `The Secret ${name} does not exist yet. Create the Valkey ${valkey} in this namespace, or mirror its Secret here.`;
  return { reason: "ValkeyNotFound", message };
}

function unfit(variables: readonly Resolved[], files: readonly Resolved[]): PendingValue[] {
  const messages = variables
    .filter(({ bytes }) => bytes.includes(0) || !isUtf8(bytes) || bytes.length > MAX_VARIABLE_BYTES)
    .map(
      ({ name }) =>
        `The variable ${name} must be text of at most ${MAX_VARIABLE_BYTES} bytes, with no zero byte. Use a file instead.`,
    );
  const secret = [...variables, ...files].filter(({ isSecret }) => isSecret);
  if (secret.reduce((sum, { bytes }) => sum + bytes.length, 0) > MAX_FILE_BYTES)
    messages.push(`Its secret values must have at most ${MAX_FILE_BYTES} bytes together.`);
  return messages.map((message) => ({ reason: "InvalidValue", message }));
}

/** Escapes every byte but RFC 3986's unreserved characters. */
export function percentEncode(bytes: Buffer): Buffer {
  const escaped = bytes
    .toString("latin1")
    .replace(
      /[^\w.~-]/g,
      (it) => `%${it.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`,
    );
  return Buffer.from(escaped);
}
