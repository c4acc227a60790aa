import { expect, test } from "bun:test";
import { join } from "node:path";
import { $ } from "bun";

const root = join(import.meta.dir, "../../../..");

test("the add-on's glue survives damaged input under AddressSanitizer", async () => {
  await $`${root}/scripts/build-native.sh fuzzer`;
  // With addresses randomised widely, older sanitizer runtimes crash before `main`.
  const run = await $`setarch -R ${root}/build/grpc-session-fuzzer 1 10000`.nothrow().quiet();
  expect(run.stderr.toString()).toBe("");
  expect(run.exitCode).toBe(0);
  const { messages, connectionsEnded } = run.json();
  expect(messages).toBeGreaterThan(10_000);
  expect(connectionsEnded).toBeGreaterThan(1000);
}, 240_000);
