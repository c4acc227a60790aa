import { expect, test } from "bun:test";
import { aclRules, ruleProblem } from "../../../../src/valkey/users/rules.ts";

test.each([
  "+acl",
  "+ACL|setuser",
  "(~* +acl|list)",
  ">secret",
  "nopass",
  "reset",
  "+get\non",
  "(+get",
  '+select|0"',
  "+select|'0",
  "(~o'brien:* +get)",
])("%j is refused", (rules) => {
  expect(ruleProblem(rules)).toBeString();
});

test("rules keep their order, and each set of rights ends without ACL", () => {
  const text = "-get\n+@read (~a +@all) +acl|whoami";
  expect(ruleProblem(text)).toBeUndefined();
  const rules = aclRules(text);
  expect(rules.slice(0, 4)).toEqual(["-get", "+@read", "+acl|whoami", "-acl"]);
  expect(rules.at(-1)).toBe("(~a +@all -acl)");
});

test("a quote is fine in a pattern outside parentheses", () => {
  expect(ruleProblem(`~o'brien:* %R~"a" &it's +get`)).toBeUndefined();
});
