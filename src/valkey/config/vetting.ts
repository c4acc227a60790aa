// Which of the user's settings go into the files that a server starts from.
//
// Some values pass the start script's parser and then stop the server, such as a locale that the
// image lacks. So while a server runs, a value is written only once one has taken it, or has said
// that it takes a restart. Until then its key keeps the line that it had.

import { configText } from "../protocol/quote.ts";
import type { Member } from "../servers/member.ts";
import { isLive } from "../servers/member.ts";
import { type Settings, settingTag } from "./settings.ts";

/** `rejected` is a value that the start script leaves out by itself, and reports. */
const VERDICTS = ["config", "restart", "rejected"];

export function settingsFile(wanted: Settings, members: readonly Member[], stored = ""): string {
  const servers = members.filter(isLive);
  const tags = new Set(servers.flatMap(({ server }) => server.tags));
  const before = stored.split(/(?<=\n)/);
  const lineOf = ([key, value]: [string, string]): string => {
    const tag = settingTag(key, value);
    if (servers.length === 0 || VERDICTS.some((verdict) => tags.has(`${verdict}:${tag}`)))
      return `${tag} ${configText([[key, value]])}`;
    return before.find((line) => line.startsWith(`${key}:`)) ?? "";
  };
  // A module's settings stop a server that lacks the module, so they are only ever set live.
  return Object.entries(wanted)
    .filter(([key]) => !key.includes("."))
    .map(lineOf)
    .join("");
}
