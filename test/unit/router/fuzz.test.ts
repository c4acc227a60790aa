import { expect, test } from "bun:test";
import { join } from "node:path";
import { $ } from "bun";

const root = join(import.meta.dir, "../../..");

/** Returns the fuzzer's counts, which show how far its input got. */
async function fuzz(name, rounds) {
  await $`${root}/scripts/build-native.sh fuzzer ${name}`;
  // With addresses randomised widely, older sanitizer runtimes crash before `main`.
  const run = await $`timeout 120 setarch -R ${root}/build/${name}-fuzzer 1 ${rounds}`
    .nothrow()
    .quiet();
  expect(run.stderr.toString()).toBe("");
  expect(run.exitCode).toBe(0);
  return run.json();
}

test("the add-on's glue survives damaged input under AddressSanitizer", async () => {
  const { messages, connectionsEnded } = await fuzz("grpc-session", 10_000);
  expect(messages).toBeGreaterThan(10_000);
  expect(connectionsEnded).toBeGreaterThan(1000);
}, 240_000);

test("a splicer loses no byte unreported, whatever its peers do", async () => {
  const { bytesMoved, limitsReached, breaks } = await fuzz("splicer", 1000);
  expect(bytesMoved).toBeGreaterThan(1e6);
  expect(limitsReached).toBeGreaterThan(0);
  expect(breaks).toBeGreaterThan(0);
}, 240_000);
