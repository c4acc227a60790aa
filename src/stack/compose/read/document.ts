// Compose's YAML, which has two tags of its own, and reads 0440 as octal.
import { CST, isPair, isScalar, Lexer, parseAllDocuments, visit } from "yaml";
import { type Document, parseDocuments } from "../../../lib/documents.ts";
import { isManifest } from "../../../runtime/config/manifests.ts";
import { isMap } from "../../../workloads/spec/check.ts";

const TAGS = ["!reset", "!override"];
const OCTAL = /^0[0-7]+$/;
const MARKERS = [CST.DOCUMENT, CST.FLOW_END, CST.SCALAR];

export interface ComposeDocument extends Document {
  readonly file: string;
  /** The keys whose values replace those of earlier files, or with `isReset` remove them. */
  readonly tagged: readonly { readonly path: readonly string[]; readonly isReset: boolean }[];
}

export function isCompose(value: unknown): boolean {
  if (!isMap(value) || isManifest(value) || "infra" in value) return false;
  const isRegistry = Object.values(value).some(
    (it) => isMap(it) && isMap(it.artifact) && "kind" in it.artifact,
  );
  return !isRegistry && ("services" in value || "include" in value);
}

/** A file's documents: as Compose reads them if it is a compose file, and otherwise as they are. */
export function parseAnyDocuments(
  text: string,
  file: string,
): { compose: ComposeDocument[] } | { plain: Document[] } {
  if (!/^["']?(services|include)["']? *:|"services" *:/m.test(text))
    return { plain: parseDocuments(text, file) };
  const compose = parseCompose(text, file);
  return isCompose(compose[0]?.value) ? { compose } : { plain: parseDocuments(text, file) };
}

export function parseCompose(source: string, file: string): ComposeDocument[] {
  let text = "";
  let hasTags = false;
  let isPlain = false;
  for (const token of new Lexer().lex(source.replace(/\r\n?/g, "\n"))) {
    const isTag = !isPlain && TAGS.includes(token);
    hasTags ||= isTag;
    if (isPlain && OCTAL.test(token)) text += `0o${token}`;
    else if (!isTag && !MARKERS.includes(token)) text += token;
    isPlain = token === CST.SCALAR;
  }
  const documents = parseDocuments(text, file);
  // Only now is the text known to be of a size that can be parsed without bounds.
  const tagged = hasTags ? taggedKeys(source) : [];
  return documents.map((document, i) => ({ ...document, file, tagged: tagged[i] ?? [] }));
}

function taggedKeys(source: string): ComposeDocument["tagged"][] {
  const documents = parseAllDocuments(source, { uniqueKeys: false, logLevel: "silent" });
  return documents
    .filter(({ contents }) => !isScalar(contents))
    .map((document) => {
      const tagged: ComposeDocument["tagged"][number][] = [];
      visit(document, {
        Node(_key, { tag = "" }, above) {
          const path = above.filter(isPair).map(({ key }) => String(key));
          if (TAGS.includes(tag)) tagged.push({ path, isReset: tag === "!reset" });
        },
      });
      return tagged;
    });
}
