// The one way in which text reaches a Valkey config file.

/** One argument, whatever it holds. */
export function quote(text: string): string {
  const characters = [...Buffer.from(text)].map((byte) =>
    byte < 32 || byte > 126 || byte === 34 || byte === 92
      ? `\\x${byte.toString(16).padStart(2, "0")}`
      : String.fromCharCode(byte),
  );
  return `"${characters.join("")}"`;
}

export type Directive = readonly (string | number)[];

export function configText(directives: readonly Directive[]): string {
  return directives.map((words) => `${words.map((w) => quote(String(w))).join(" ")}\n`).join("");
}
