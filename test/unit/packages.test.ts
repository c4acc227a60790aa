import { expect, test } from "bun:test";
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT } from "../support/command.ts";

/** On a machine that has only these programs, and an apt-get that prints what it is asked. */
function provide(programs, components) {
  const bin = mkdtempSync(join(tmpdir(), "davit-packages-"));
  for (const name of ["env", "sort"]) symlinkSync(Bun.which(name), join(bin, name));
  for (const name of ["apt-get", ...programs])
    writeFileSync(join(bin, name), `#!/bin/sh\necho "ran ${name} $*"\n`, { mode: 0o755 });
  const script = `source scripts/common.sh; source scripts/packages.sh; PATH=$0; provide_packages "$@"`;
  const { exitCode, stderr } = Bun.spawnSync(["bash", "-c", script, bin, ...components], {
    cwd: ROOT,
  });
  rmSync(bin, { recursive: true });
  return [exitCode, stderr.toString()];
}

test("nothing is installed when every program is there", () => {
  expect(provide(["npm", "shellcheck"], ["bun", "shellcheck"])).toEqual([0, ""]);
});

test("only what is missing is installed as root, or else named, and never npm beside another Node's", () => {
  const [code, output] = provide(["npm"], ["bun", "shellcheck", "nginx"]);
  const isRoot = process.getuid() === 0;
  expect(code === 0).toBe(isRoot);
  expect(output).toMatch(
    isRoot
      ? /ran apt-get install .*s haproxy nginx-light shellcheck\n/
      : /sudo apt-get install haproxy nginx-light shellcheck/,
  );
  expect(output).not.toContain("npm");
});
