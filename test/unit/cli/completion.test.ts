import { expect, test } from "bun:test";
import { DAVIT, output } from "../../support/command.ts";

test.each([
  ["davit sand", "sandbox"],
  ["davit sandbox key re", "revoke"],
  ["davit sandbox list -n key --all", "--all-namespaces"],
  ["davit completion f", "fish"],
])("bash completes %p to %p", async (line, word) => {
  const script =
    'source <("$0" completion bash); COMP_WORDS=($1); COMP_CWORD=$(($(wc -w <<<"$1") - 1)); _davit; echo $COMPREPLY';
  expect(await output(["bash", "-c", script, DAVIT, line])).toBe(`${word}\n`);
});
