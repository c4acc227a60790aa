import { Namespaces } from "../kube/builtin.ts";
import { allow, MANAGE, type Part, READ } from "../runtime/part.ts";
import { DISCOVER, parseKindName } from "./kinds/names.ts";
import { kindEntries, type MirrorSettings, mirrorSettings } from "./settings.ts";

/** A role cannot say "all but", and a CRD may be installed at any time. */
const EVERY_KIND = { group: "*", plural: "*" };

export const mirrorPart: Part<MirrorSettings> = {
  name: "mirror",
  kinds: [],
  settings: mirrorSettings,
  rules: (settings) => [
    allow(READ, Namespaces),
    ...kindEntries(settings).map((name) =>
      allow(MANAGE, name === DISCOVER ? EVERY_KIND : parseKindName(name)),
    ),
  ],
  checkDocument: async (document) => (await import("./reports/check.ts")).checkDocument(document),
  survey: async (...args) => (await import("./reports/survey.ts")).survey(...args),
  start: (_context, settings) => ({
    lead: async (leader) =>
      new (await import("./controllers/manager.ts")).KindManager(leader, settings).run(),
  }),
};
