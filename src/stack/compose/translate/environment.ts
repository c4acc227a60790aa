// A service's variables. Only plain text from the compose file itself is put into the Stack.
import { existsSync } from "node:fs";
import { relative } from "node:path";
import { messageOf } from "../../../lib/errors.ts";
import { readText } from "../../../lib/user-files.ts";
import type { Value } from "../../../workloads/spec/schema.ts";
import type { Place } from "../findings.ts";
import { parseDotenv } from "../read/dotenv.ts";
import { entriesOf, type Service } from "../read/model.ts";
import type { Setting } from "../read/project.ts";
import type { Subject, Translation } from "./context.ts";
import { looksSecret } from "./passwords.ts";

interface Variable {
  readonly value: string;
  readonly isPrivate: boolean;
  readonly place: Place;
}

export async function variablesOf(
  service: Service,
  { variables, findings }: Setting,
): Promise<Map<string, Variable>> {
  const all = new Map<string, Variable>();
  const own = entriesOf(service.environment);
  for (const [path, { required, format }, place] of entriesOf(service.env_file)) {
    if (!required && !existsSync(path)) continue;
    const file = relative(".", path);
    const text = await readText(file).catch((error) => place.refuse(messageOf(error)));
    const earlier = [...all].map(([name, { value }]) => [name, value] as const);
    const written = own.flatMap(([name, value]) =>
      value === null ? [] : [[name, value] as const],
    );
    const known = new Map([...earlier, ...written, ...variables]);
    const read = parseDotenv(text ?? "", {
      file,
      findings,
      variables: known,
      isRaw: format === "raw",
    });
    for (const [name, value] of read) all.set(name, { value, isPrivate: true, place });
  }
  for (const [name, written, place] of own) {
    const value = written ?? variables.get(name);
    const isPrivate = written === null || place.variables.length > 0 || looksSecret(name, written);
    if (value === undefined) all.delete(name);
    else all.set(name, { value, isPrivate, place });
  }
  return all;
}

export async function environmentOf(
  { id, service }: Subject,
  translation: Translation,
): Promise<Record<string, Value>> {
  const variables = [...(await variablesOf(service, translation.project))];
  return Object.fromEntries(
    variables.map(([name, { value, isPrivate, place }]) => [
      name,
      isPrivate
        ? translation.hide(`env/${id}/${name}`, Buffer.from(value), place)
        : { kind: "literal", value },
    ]),
  );
}
