// Key slots, slot sets and the CLUSTER NODES parser.
import { measure as time } from "mitata";
import { parseClusterNodes } from "../../src/valkey/protocol/cluster-nodes.ts";
import { batchOf, type KeyBatch, keySlots } from "../../src/valkey/slots/key-slots.ts";
import { listSlots, SLOT_COUNT, type SlotRange, SlotSet } from "../../src/valkey/slots/slot-set.ts";
import { type Comparison, compare, interleave, type Measure, type Row } from "../suite.ts";

const KEYS = 10_000;

const TABLE = Uint16Array.from({ length: 256 }, (_, byte) => {
  let crc = byte << 8;
  for (let bit = 0; bit < 8; bit++) crc = (crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0);
  return crc;
});

/** It does not even look for hash tags. */
function tableSlots({ bytes, ends }: KeyBatch): Uint16Array {
  const slots = new Uint16Array(ends.length);
  for (let key = 0, at = 0; key < ends.length; key++, at++) {
    let crc = 0;
    for (const end = ends[key] as number; at < end; at++)
      crc = ((crc << 8) ^ (TABLE[(crc >> 8) ^ (bytes[at] as number)] as number)) & 0xffff;
    slots[key] = crc & (SLOT_COUNT - 1);
  }
  return slots;
}

function nodesReply(count: number): string {
  const line = (i: number): string => {
    const id = i.toString(16).padStart(40, "0");
    const flags = i === 0 ? "myself,master" : "master";
    return `${id} 10.0.${i >> 8}.${i & 255}:6379@16379 ${flags} - 0 1700000000000 ${i} connected ${i}-${i + 15}\n`;
  };
  return Array.from({ length: count }, (_, i) => line(i)).join("");
}

interface Contender {
  readonly label: string;
  /** How many items one run handles. */
  readonly items: number;
  run(): unknown;
}

async function race(
  rounds: number,
  of: Contender,
  to: Contender,
  rest: Omit<Comparison, "of" | "to">,
): Promise<Row> {
  const nanosOf =
    ({ run, items }: Contender) =>
    async () =>
      (await time(run, { min_cpu_time: 100e6, min_samples: 8 })).p25 / items;
  const results = await interleave(rounds, { of: nanosOf(of), to: nanosOf(to) });
  return compare({
    ...rest,
    of: { label: of.label, values: results.of },
    to: { label: to.label, values: results.to },
  });
}

export const measure: Measure = async ({ gate }) => {
  const rounds = gate ? 5 : 11;
  const batch = batchOf(
    Array.from({ length: KEYS }, (_, i) => Buffer.from(`user:session:${i}`.padEnd(32, "x"))),
  );
  if (!Bun.deepEquals(keySlots(batch), tableSlots(batch)))
    throw new Error("the two CRC16s disagree");
  const stripes = (offset: number) =>
    Array.from({ length: 64 }, (_, i): SlotRange => [i * 256 + offset, i * 256 + offset + 127]);
  const [left, right] = [stripes(0), stripes(64)];
  const [plainLeft, plainRight] = [new Set(listSlots(left)), new Set(listSlots(right))];
  const [bitsLeft, bitsRight] = [SlotSet.of(left), SlotSet.of(right)];
  const parser = (items: number): Contender => {
    const reply = nodesReply(items);
    return { label: `${items} nodes`, items, run: () => parseClusterNodes(reply) };
  };
  return [
    await race(
      rounds,
      { label: "TypeScript table", items: KEYS, run: () => tableSlots(batch) },
      { label: "add-on batch", items: KEYS, run: () => keySlots(batch) },
      { name: "CRC16 of a 32-byte key", unit: "ns", target: { atLeast: 4 }, gate: { atLeast: 3 } },
    ),
    await race(
      rounds,
      { label: "Set of numbers", items: 1, run: () => plainLeft.difference(plainRight).size },
      { label: "bitmap", items: 1, run: () => bitsLeft.minus(bitsRight).size },
      { name: "Difference of two slot sets", unit: "ns", gate: { atLeast: 50 } },
    ),
    await race(rounds, parser(10_000), parser(1000), {
      name: "CLUSTER NODES, time per node",
      unit: "ns",
      target: { atMost: 1.5 },
      gate: { atMost: 2.5 },
    }),
  ];
};
