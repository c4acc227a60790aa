// The three steps of one ExtProc request in TypeScript, under mitata.
import { do_not_optimize, measure as sample } from "mitata";
import { decide } from "../../src/router/decision/decide.ts";
import { ProcessingRequest } from "../../src/router/extproc/processing-request.ts";
import { writeDecision } from "../../src/router/extproc/processing-response.ts";
import { Reader } from "../../src/router/extproc/protobuf.ts";
import { newRequestCounts } from "../../src/router/request-counts.ts";
import { Router } from "../../src/router/router.ts";
import { externalProcessor } from "../router/envoy-protos.ts";
import { expectedReply, KEY, makeWorkload, requestMessage } from "../router/workload.ts";
import { compare, interleave, type Measure } from "../suite.ts";

export const measure: Measure = async ({ gate }) => {
  const { pods, keys, first } = makeWorkload(10_000);
  const now = Date.now();
  const router = new Router({ domain: "example.com", maxStalenessMs: 1 }, newRequestCounts());
  router.apply([
    { kind: "keys", keys },
    { kind: "confirm", at: now },
  ]);
  router.apply(pods.map((pod) => ({ kind: "pod", pod })));

  const message = requestMessage(first.id);
  const reader = new Reader(message);
  const request = new ProcessingRequest();
  const decode = () => {
    reader.at = 0;
    request.read(reader, message.length);
  };
  decode();
  const verdict = decide(request.head, router, now);
  if (verdict.kind !== "forward") throw new Error("the request was not routed");
  const output = Buffer.alloc(1024);
  const encode = () => writeDecision(output, 0, verdict, request.head);
  if (!output.subarray(0, encode()).equals(expectedReply(first))) throw new Error("a wrong reply");
  const { requestDeserialize, responseDeserialize, responseSerialize } = externalProcessor.Process;
  const reply = responseDeserialize(expectedReply(first));

  // The fastest batch, as these are wall-clock times and a busy machine inflates the rest.
  const nanos = (step: () => unknown) => async () =>
    (await sample(() => do_not_optimize(step()), { min_cpu_time: 50e6, gc: false })).min;
  const times = await interleave(gate ? 7 : 9, {
    decode: nanos(decode),
    decide: nanos(() => decide(request.head, router, now)),
    encode: nanos(encode),
    libraryDecode: nanos(() => requestDeserialize(message)),
    libraryEncode: nanos(() => responseSerialize(reply)),
    hash: nanos(() => Bun.CryptoHasher.hash("sha256", KEY, "hex")),
  });
  const row = (name: string, ours: number[], label: string, values: number[], atLeast: number) =>
    compare({
      name,
      unit: "ns",
      of: { label, values },
      to: { label: "davit", values: ours },
      gate: { atLeast },
    });
  return [
    row("Decode a request", times.decode, "proto-loader", times.libraryDecode, 3.5),
    row("Decide, key check on", times.decide, "one SHA-256 of the key", times.hash, 0.8),
    row("Encode a reply", times.encode, "proto-loader", times.libraryEncode, 2.5),
  ];
};
