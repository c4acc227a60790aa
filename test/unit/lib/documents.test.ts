import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { stringify } from "yaml";
import { parseDocuments, readDocuments } from "../../../src/lib/documents.ts";
import { FileError } from "../../../src/lib/errors.ts";

const folder = mkdtempSync(join(tmpdir(), "davit-documents-"));
afterAll(() => rmSync(folder, { recursive: true }));

async function read(content) {
  const file = join(folder, "f.yaml");
  await Bun.write(file, content);
  return (await readDocuments(file)).map(({ value }) => value);
}

const CLEAN = "name: é\nlog:\n  level: info\nscript: |\n  a\n  b\n";
const VALUE = { name: "é", log: { level: "info" }, script: "a\nb\n" };
const utf16 = (text) => Buffer.from(text, "utf16le");

test.each([
  ["a BOM", `\ufeff${CLEAN}`],
  ["CRLF", CLEAN.replaceAll("\n", "\r\n")],
  ["CR", CLEAN.replaceAll("\n", "\r")],
  ["UTF-16LE", utf16(`\ufeff${CLEAN}`)],
  ["UTF-16BE", utf16(`\ufeff${CLEAN}`).swap16()],
  ["comments and empty documents", `# top\n---\n---\n${CLEAN}---\n# only a comment\n...\n`],
  ["an anchor and a merge key", `<<: &base { name: é }\n${CLEAN.slice(CLEAN.indexOf("log"))}`],
  ["JSON with tabs", JSON.stringify(VALUE, null, "\t")],
])("a file with %s reads as the clean one does", async (_name, content) => {
  expect(await read(content)).toEqual([VALUE]);
});

test("brackets inside a string are no nesting", async () => {
  const text = "[".repeat(1000);
  expect(await read(`a: "${text}"\nb: |\n  ${text}\n`)).toEqual([{ a: text, b: `${text}\n` }]);
});

test("an error in a secret file quotes none of it", () => {
  for (const text of ["token: *hunter2", "hunter2: 1\nhunter2: 2", "a: !hunter2 b", '"a" hunter2'])
    expect(() => parseDocuments(text, "f", { isSecret: true })).toThrow(/^(?!.*hunter2)f:\d/s);
});

const laughs = [
  "a0: &a0 [x, x, x, x, x, x, x, x, x, x]",
  ...Array.from({ length: 9 }, (_, i) => `a${i + 1}: &a${i + 1} [${`*a${i}, `.repeat(10)}]`),
];

test.each([
  ["a duplicate key", "a: 1\nb: 2\na: 3\n", "f.yaml:3: a: duplicate key"],
  ["a duplicate key in JSON", '{"a": 1,\n"a": 2}', "f.yaml:2: a: duplicate key"],
  ["Latin-1", Buffer.from("a: 1\nb: é\n", "latin1"), "f.yaml:2: is not UTF-8"],
  ["UTF-16 with no BOM", utf16("a: 1\n"), "f.yaml:1: is not UTF-8"],
  ["too many items", "- a\n".repeat(900_000), "400000 YAML tokens"],
  ["a tab", "a:\n\tb: 1\n", "f.yaml:2: is indented with a tab"],
  ["a code fence", "```yaml\na: 1\n```\n", "f.yaml:1: has a Markdown code fence"],
  ["a no-break space", "a:\u00a01\nb: 2\n", "f.yaml:1: has a no-break space"],
  ["an unquoted template", "a: {{ .Name }}\n", "put a value that starts with { in quotes"],
  ["an unquoted pattern", "a: *-team\n", "put it in quotes"],
  ["too much", `a: ${"x".repeat(5_000_000)}`, "4 MiB"],
  ["deep flow nesting", "[".repeat(100_000), "64 levels"],
  [
    "deep block nesting",
    Array.from({ length: 100 }, (_, i) => `${" ".repeat(i)}a:`).join("\n"),
    "64 levels",
  ],
  ["an alias of itself", "a: &a [*a]", "64 levels"],
  ["aliases that multiply", laughs.join("\n"), "1000000 values"],
  ["too many aliases", `a: &a 1\nb: [${"*a, ".repeat(1001)}]`, "1000 aliases"],
])("a file with %s is refused with the cause", async (_name, content, words) => {
  await expect(read(content)).rejects.toThrow(words);
});

test("a problem is placed at its key, or at the nearest one above a missing key", () => {
  const [, document] = parseDocuments(
    "a: 1\n---\nspec:\n  items:\n    - x: 1\n    - y.z: 2\n",
    "f",
  );
  expect(document.describe({ path: ["spec", "items", 1, "y.z"], message: "m" })).toBe(
    'f:6: spec.items[1]["y.z"]: m',
  );
  expect(document.describe({ path: ["spec", "absent"], message: "m" })).toBe("f:3: spec.absent: m");
});

test("any data survives as YAML and as JSON", async () => {
  const text = fc.string({ unit: "grapheme-ascii" });
  const data = fc.dictionary(
    fc.stringMatching(/^[a-z]{1,8}$/),
    fc.oneof(text, fc.integer(), fc.array(text)),
    { noNullPrototype: true },
  );
  const survives = (value) => {
    for (const source of [stringify(value), JSON.stringify(value)])
      expect(parseDocuments(source, "f")[0].value).toEqual(value);
  };
  await fc.assert(fc.property(data, survives), { seed: 1, numRuns: 200 });
});

test("any text is read, or refused with a line number", async () => {
  const pieces = fc.constantFrom(
    ..."a: |- |[|]|{|}|&x |*x|\n|  |---\n|'|\"|<<: |? |!t |,|#".split("|"),
  );
  const readsOrRefuses = (parts) => {
    try {
      parseDocuments(parts.join(""), "f");
    } catch (error) {
      expect(error).toBeInstanceOf(FileError);
      expect(error.message).toMatch(/^f:\d+: /);
    }
  };
  await fc.assert(fc.property(fc.array(pieces, { maxLength: 20 }), readsOrRefuses), {
    seed: 1,
    numRuns: 2000,
  });
});
