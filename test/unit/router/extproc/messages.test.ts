// Our reader and writer against Envoy's own protos.

import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { rejection } from "../../../../src/router/decision/rejection.ts";
import { HEADER_NAMES, RequestHead } from "../../../../src/router/decision/request-head.ts";
import { sandboxesInUse } from "../../../../src/router/extproc/access-log.ts";
import { ProcessingRequest } from "../../../../src/router/extproc/processing-request.ts";
import { writeDecision } from "../../../../src/router/extproc/processing-response.ts";
import { MalformedMessage, Reader } from "../../../../src/router/extproc/protobuf.ts";
import { packIPv4 } from "../../../../src/router/table/ipv4.ts";
import { pod } from "../rig.ts";
import { headersMessage, headersSet, Process, StreamAccessLogs } from "./envoy-protos.ts";

const seeded = { seed: 1, numRuns: 400 };
/** Lengths on both sides of each step in the size of a varint. */
const text = fc
  .tuple(fc.string(), fc.constantFrom(0, 0, 0, 40, 100, 120, 16_300, 16_380))
  .map(([start, padding]) => start + "x".repeat(padding));

/** With other bytes on both sides, as in the add-on's buffer. */
function read(message: Uint8Array) {
  const reader = new Reader(Buffer.concat([Buffer.alloc(7, "§"), message, Buffer.alloc(64, "§")]));
  const request = new ProcessingRequest();
  reader.at = 7;
  request.read(reader, 7 + message.length);
  expect(reader.at).toBe(7 + message.length);
  return request;
}

function written(verdict, head = new RequestHead()) {
  const bytes = Buffer.alloc(100_000);
  return Process.responseDeserialize(bytes.subarray(3, writeDecision(bytes, 3, verdict, head)));
}

test("the reader finds the headers that Envoy's encoder wrote", async () => {
  const known = fc.constantFrom(...HEADER_NAMES);
  const nearMiss = fc
    .tuple(known, fc.nat(23))
    .map(([it, at]) => `${it.slice(0, at)}_${it.slice(at + 1)}`);
  const header = fc.record({
    key: fc.oneof(known, nearMiss, fc.string()),
    value: text,
    raw: fc.boolean(),
  });
  const list = fc.uniqueArray(header, { selector: ({ key }) => key });
  await fc.assert(
    fc.property(list, fc.boolean(), (given, observability_mode) => {
      const headers = given.map(({ key, value, raw }) =>
        raw ? { key, raw_value: Buffer.from(value) } : { key, value },
      );
      const request = read(
        Process.requestSerialize({
          request_headers: { headers: { headers }, end_of_stream: true },
          attributes: { a: { fields: { b: { numberValue: 1.5 } } } },
          observability_mode,
        }),
      );
      const expected = HEADER_NAMES.map((name) => given.find(({ key }) => key === name)?.value);
      expect([request.head.values, request.observeOnly]).toEqual([expected, observability_mode]);
    }),
    seeded,
  );
});

test("a damaged message is read within its bounds, or is refused", async () => {
  const whole = Process.requestSerialize(headersMessage({ "x-sandbox-id": "abc", other: "x" }));
  const edits = fc.array(fc.tuple(fc.nat(whole.length - 1), fc.nat(255)), { maxLength: 3 });
  let refused = 0;
  await fc.assert(
    fc.property(edits, fc.nat(2 * whole.length), (changes, length) => {
      const damaged = Buffer.from(whole);
      for (const [at, byte] of changes) damaged[at] = byte;
      try {
        expect(read(damaged.subarray(0, length)).head.values.join()).not.toContain("Â§");
      } catch (error) {
        expect(error).toBeInstanceOf(MalformedMessage);
        refused++;
      }
    }),
    { seed: 1, numRuns: 5000 },
  );
  expect(refused).toBeGreaterThan(1000);
});

test("Envoy's decoder reads every routed reply as it was meant", async () => {
  const forward = fc.record({
    ip: fc.oneof(fc.ipV4(), fc.ipV6()),
    port: fc.integer({ min: 1, max: 65535 }),
    path: text.map((it) => `/${it}`),
    remove: fc.nat(15).map((bits) => bits << 6),
    addToken: fc.boolean(),
  });
  const head = new RequestHead();
  head.set(0, "/");
  await fc.assert(
    fc.property(forward, ({ ip, port, path, remove, addToken }) => {
      const target = { id: "one", port, path };
      const sandbox = { ...pod("one", { ip }), ipv4: packIPv4(ip) };
      const verdict = { kind: "forward", sandbox, target, remove, addToken };
      const mutation = written(verdict, head).request_headers.response.header_mutation;
      expect(headersSet(mutation)).toEqual({
        "x-envoy-original-dst-host": ip.includes(":") ? `[${ip}]:${port}` : `${ip}:${port}`,
        "x-davit-sandbox": "one",
        ...(path !== "/" && { ":path": path }),
        ...(addToken && { "x-access-token": "token-one" }),
      });
      const removed = HEADER_NAMES.filter((_, bit) => remove & (1 << bit));
      expect(mutation.remove_headers ?? []).toEqual(removed);
    }),
    seeded,
  );
});

test("and every refusal", async () => {
  await fc.assert(
    fc.property(fc.constantFrom(400, 401, 404, 502, 503), text, (code, message) => {
      const { status, headers, body } = written(rejection(code, message)).immediate_response;
      expect(status.code).toBe(code);
      expect(headersSet(headers)).toEqual({ "content-type": "application/json" });
      expect(JSON.parse(body)).toEqual({ code, message, error: message });
    }),
    seeded,
  );
});

test("an access log entry counts only if Envoy routed its request", () => {
  const routed = { upstream_remote_address: { socket_address: { address: "127.0.0.1" } } };
  const entry = (id: string, common_properties: object) => ({
    common_properties,
    request: { path: "/", request_headers: { other: "x", "x-davit-sandbox": id } },
  });
  const log_entry = [entry("a", routed), entry("forged", {}), entry("b", routed)];
  const message = StreamAccessLogs.requestSerialize({ http_logs: { log_entry } });
  expect(sandboxesInUse(new Reader(message), message.length)).toEqual(["a", "b"]);
});
