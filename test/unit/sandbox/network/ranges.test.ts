import { expect, test } from "bun:test";
import { BlockList } from "node:net";
import * as fc from "fast-check";
import { openBlocks, rangeOf, requireWithinPool } from "../../../../src/sandbox/network/ranges.ts";

test.each([
  ["8.8.8.8", "8.8.8.8/32"],
  ["8.8.8.8/24", "8.8.8.0/24"],
  ["2001:DB8:0::1/32", "2001:db8::/32"],
  ["::/0", "::/0"],
  ...[
    "example.com",
    "*.example.com",
    "8.8.8",
    "010.0.0.1",
    "1.2.3.4/33",
    "::ffff:808:808",
    "fe80::1%eth0",
    "",
  ].map((it) => [it, undefined]),
])("%p is the range %p", (text, range) => expect(rangeOf(text)).toBe(range));

function isIn(ranges, address) {
  const list = new BlockList();
  for (const range of ranges.filter((it) => !it.includes(":")))
    list.addSubnet(range.split("/")[0], Number(range.split("/")[1]));
  return list.check(address);
}

test("an address is open if it is public, and allowed or not denied", async () => {
  const address = fc
    .tuple(fc.constantFrom(8, 9, 10, 11), fc.nat(1), fc.nat(1), fc.nat(3))
    .map((it) => it.join("."));
  const ranges = fc.array(
    fc.tuple(address, fc.constantFrom(0, 6, 8, 16, 31, 32)).map((it) => rangeOf(it.join("/"))),
    { maxLength: 3 },
  );
  const property = fc.property(ranges, ranges, address, (allow, deny, to) => {
    const blocks = openBlocks({ allow, deny });
    expect(blocks.filter(({ cidr, except }) => except.includes(cidr))).toEqual([]);
    const isOpen = blocks.some(({ cidr, except }) => isIn([cidr], to) && !isIn(except, to));
    expect(isOpen).toBe(!to.startsWith("10.") && (isIn(allow, to) || !isIn(deny, to)));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("denying all traffic closes IPv6 too", () => {
  expect(openBlocks({ allow: [], deny: ["0.0.0.0/0"] })).toEqual([]);
});

test("a rule that the pool would make void is refused", () => {
  const allowEgress = [{ to: [{ ipBlock: { cidr: "10.1.0.0/16", except: ["10.1.9.0/24"] } }] }];
  const check = (internet, allow, deny) => () =>
    requireWithinPool({ allow, deny }, { spec: { network: { internet, allowEgress } } });
  expect(check(true, ["8.8.8.8/32", "10.1.0.1/32"], ["0.0.0.0/0"])).not.toThrow();
  for (const range of ["169.254.169.254/32", "10.1.9.1/32"])
    expect(check(true, [range], [])).toThrow(`reach ${range}`);
  expect(check(false, ["8.8.8.8/32"], [])).toThrow("reach 8.8.8.8/32");
  expect(check(true, [], ["10.0.0.0/8"])).toThrow("10.0.0.0/8 cannot be denied");
});
