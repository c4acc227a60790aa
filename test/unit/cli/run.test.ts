import { expect, test } from "bun:test";
import { DAVIT, run } from "../../support/command.ts";

const shell = (script: string) => run(["bash", "-c", script, DAVIT]);

test("run says why it cannot take a shell's pipe, and reads standard input instead", async () => {
  expect(await shell('"$0" run --config <(echo "wrong: 1")')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Give it a file, or /dev/stdin"),
  });
  expect(await shell('echo "wrong: 1" | "$0" run --config /dev/stdin')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("/dev/stdin:1: wrong:"),
  });
});
