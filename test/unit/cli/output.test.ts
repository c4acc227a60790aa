import { expect, test } from "bun:test";
import { table } from "../../../src/cli/output.ts";
import { davit } from "../../support/command.ts";

const ESCAPES = "\u001b[2J\u009b31m\r";
const SHOWN = "\\u001b[2J\\u009b31m\\u000d";

test("a table shows terminal escapes as text, in line", () => {
  expect(
    table([
      [ESCAPES, "b"],
      ["a", "b"],
    ]),
  ).toBe(`${SHOWN}   b\n${"a".padEnd(SHOWN.length)}   b`);
});

test("so does an error that names a path", async () => {
  expect((await davit(["check", `/absent${ESCAPES}`])).stderr).toBe(
    `/absent${SHOWN}: no such file\n`,
  );
});
