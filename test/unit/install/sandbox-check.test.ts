import { expect, test } from "bun:test";
import { checkSandbox } from "../../../src/install/sandbox-check.ts";
import { ApiError } from "../../../src/kube/transport.ts";

const withPoolsAnswering = (status) =>
  checkSandbox({ kube: { list: () => Promise.reject(new ApiError(status, "", "refused")) } });

test("with no CRDs there is no pool to check, and any other refusal is passed on", async () => {
  expect(await withPoolsAnswering(404)).toMatchObject([{ verdict: "warning" }]);
  await expect(withPoolsAnswering(403)).rejects.toThrow("refused");
});
