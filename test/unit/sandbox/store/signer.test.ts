import { expect, test } from "bun:test";
import { Signer } from "../../../../src/sandbox/store/signer.ts";

const v1 = ["v1", Buffer.alloc(32, 1)];
const claim = { id: "id", namespace: "n", uid: "u", access: "private" };
const signer = new Signer(new Map([v1]));

test("a MAC holds for its own claim alone", () => {
  const mac = signer.mac(claim);
  expect(signer.verify(claim, mac)).toBeDefined();
  for (const other of [{ id: "x" }, { namespace: "x" }, { uid: "x" }, { access: "public" }]) {
    expect(signer.verify({ ...claim, ...other }, mac)).toBeUndefined();
  }
  for (const wrong of [undefined, "", "v1.", `v2${mac.slice(2)}`, `${mac}0`])
    expect(signer.verify(claim, wrong)).toBeUndefined();
});

test("a new version signs new claims, and old tokens stay the same", () => {
  const rotated = new Signer(
    new Map([v1, ["v10", Buffer.alloc(32, 2)], ["v9", Buffer.alloc(32, 3)]]),
  );
  expect(rotated.mac(claim)).toStartWith("v10.");
  expect(rotated.verify(claim, signer.mac(claim))).toEqual(signer.verify(claim, signer.mac(claim)));
  expect(rotated.agentPublicKey).not.toBe(signer.agentPublicKey);
});

test("what is stored on Pods and held by clients does not change between releases", () => {
  const mac = signer.mac(claim);
  expect({
    mac,
    ...signer.verify(claim, mac),
    publicKey: signer.agentPublicKey,
  }).toMatchInlineSnapshot(`
    {
      "mac": "v1.cbf478216490471dd649c0a6648b264c1a73fe0c1e173366594671b01c036a7f",
      "publicKey": "70vDaoyAz15BRMWeUmdCdBV7RAUGcqoe33f5Udia1Zs",
      "token": "e8d05315911d3371b876f34c1ba6aaf2db9012d9ba051d8b6100a24ca7810b65",
      "trafficToken": "6fafe1423ec9ac1a2964d45788956977a2c8ca1087200aa3b73dfe0633845324",
    }
  `);
});
