import { expect, test } from "bun:test";
import { settingTag } from "../../../../src/valkey/config/settings.ts";
import { settingsFile } from "../../../../src/valkey/config/vetting.ts";
import { member } from "../members.ts";

const line = (value) => `${settingTag("locale-collate", value)} "locale-collate" "${value}"\n`;
const saying = (verdict) => [
  member("f-0", { tags: [] }),
  member("f-1", { tags: [`${verdict}:${settingTag("locale-collate", "new")}`] }),
];

test.each([
  ["no server runs", [member("f-0")], line("old"), line("new")],
  ["a server has taken it", saying("config"), line("old"), line("new")],
  ["a server needs a restart for it", saying("restart"), "", line("new")],
  ["no server has taken it", saying("nothing"), line("old"), line("old")],
  ["no server has taken it, and the key is new", saying("nothing"), undefined, ""],
])("the line of a changed setting, when %s", (_, members, stored, expected) => {
  expect(settingsFile({ "locale-collate": "new" }, members, stored)).toBe(expected);
});
