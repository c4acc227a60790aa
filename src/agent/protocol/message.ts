import { readAtMost } from "../../lib/streams.ts";
import { invalid, tooLarge } from "./failure.ts";

export async function readBody(request: Request, limit: number): Promise<Buffer> {
  if (Number(request.headers.get("content-length")) > limit) throw tooLarge("the body", limit);
  const body = await readAtMost(request.body, limit);
  if (!body) throw tooLarge("the body", limit);
  return body;
}

/**
 * A JSON request, read by protobuf's rule that an absent field has its zero value. A schema
 * library would cost every idle sandbox its memory.
 */
export class Message {
  readonly #fields: Record<string, unknown>;
  readonly #prefix: string;

  private constructor(value: unknown, name: string) {
    if (typeof value !== "object" || value === null || Array.isArray(value)) {
      throw invalid(`${name || "the request"} must be a JSON object`);
    }
    this.#fields = value as Record<string, unknown>;
    this.#prefix = name && `${name}.`;
  }

  static parse(text: string): Message {
    let value: unknown;
    try {
      value = JSON.parse(text);
    } catch {
      throw invalid("the request is not valid JSON");
    }
    return new Message(value, "");
  }

  has(name: string): boolean {
    return this.#get(name) !== undefined;
  }

  child(name: string): Message {
    return new Message(this.#get(name) ?? {}, this.#prefix + name);
  }

  text(name: string): string {
    return this.#asText(this.#get(name) ?? "", name);
  }

  texts(name: string): string[] {
    const value = this.#get(name) ?? [];
    if (!Array.isArray(value)) throw this.#mustBe(name, "an array");
    return value.map((item, index) => this.#asText(item, `${name}[${index}]`));
  }

  flag(name: string): boolean {
    const value = this.#get(name) ?? false;
    if (typeof value !== "boolean") throw this.#mustBe(name, "true or false");
    return value;
  }

  count(name: string, max = 2 ** 32 - 1): number {
    const given = this.#get(name) ?? 0;
    const value = typeof given === "string" && /^\d+$/.test(given) ? Number(given) : given;
    if (typeof value !== "number" || !Number.isInteger(value) || value < 0 || value > max) {
      throw this.#mustBe(name, `a whole number from 0 to ${max}`);
    }
    return value;
  }

  bytes(name: string): Buffer {
    const text = this.text(name);
    if (/[^\w+/=-]/.test(text)) throw this.#mustBe(name, "base64");
    return Buffer.from(text, "base64");
  }

  /** An enum, given by name or by number. */
  choice(name: string, values: Record<string, number>): number {
    const given = this.#get(name);
    const match = Object.entries(values).find((entry) => entry.some((form) => form === given));
    if (!match) throw this.#mustBe(name, Object.keys(values).join(" or "));
    return match[1];
  }

  environment(name: string): Record<string, string> {
    const variables = this.child(name);
    const names = Object.keys(variables.#fields);
    if (names.some((key) => !/^[^=\0]+$/.test(key))) {
      throw this.#mustBe(name, 'keyed by names that are not empty and have no "="');
    }
    return Object.fromEntries(names.map((key) => [key, variables.text(key)]));
  }

  #get(name: string): unknown {
    const snakeCase = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    const key = [name, snakeCase].find((spelling) => Object.hasOwn(this.#fields, spelling));
    return key === undefined ? undefined : (this.#fields[key] ?? undefined);
  }

  #asText(value: unknown, name: string): string {
    // The kernel would silently cut a string at its first NUL.
    if (typeof value !== "string" || value.includes("\0")) {
      throw this.#mustBe(name, "a string with no NUL");
    }
    return value;
  }

  #mustBe(name: string, expected: string): Error {
    return invalid(`${this.#prefix}${name} must be ${expected}`);
  }
}
