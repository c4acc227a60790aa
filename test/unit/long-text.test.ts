// A zod refinement runs even after a length check has failed, and a thread serves every tenant. So a
// reader of their text must be linear: one that is not takes minutes here, and runs out of time.
import { expect, setDefaultTimeout, test } from "bun:test";
import { table } from "../../src/cli/output.ts";
import { parseQuantity } from "../../src/kube/quantity.ts";
import { confined } from "../../src/router/shared-origin.ts";
import { quantity } from "../../src/runtime/kinds/fields.ts";
import { nameOf } from "../../src/workloads/names.ts";
import { setUp } from "./sandbox/replica.ts";

setDefaultTimeout(30_000);
const many = (character) => character.repeat(400_000);

test("a claim with a duration that has no end is refused", async () => {
  using it = await setUp();
  const claim = { poolName: "web", startupTimeout: many("0") };
  const reply = await (await it.replica()).call("POST", "/v1/sandboxes", claim);
  expect(reply.body.error).toStartWith("startupTimeout: must have at most 32 characters");
});

test("so is such a quantity", () => {
  expect(parseQuantity(`${many("0")}x`)).toBeUndefined();
  expect(quantity.safeParse(`${many("0")}x`).success).toBe(false);
});

test("a cookie with a long gap in its path is confined", () => {
  const path = `/${many(" ")}x`;
  expect(confined(["Set-Cookie", `a=1; path=${path}`], "/own").at(-1)).toBe(
    `a=1; Path=/own${path}`,
  );
});

test("a long gap stays in a table's cell, and is cut from a name", () => {
  expect(table([[`a${many(" ")}b \n c`]])).toBe(`a${many(" ")}b c`);
  expect(nameOf(`a${many("-")}b`)).toMatch(/^a-\w{8}$/);
});
