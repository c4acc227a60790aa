import { expect, test } from "bun:test";
import { Reader } from "../../../../src/router/extproc/protobuf.ts";
import { RecentText } from "../../../../src/router/extproc/recent-text.ts";

test("text that differs from the last in one byte, or only in length, is never taken for it", () => {
  const recent = new RecentText();
  const misread: string[] = [];
  const read = (text: string) => {
    const reader = new Reader(Buffer.from(`<${text}`, "latin1"));
    if (recent.read(reader, 1, 1 + text.length) !== text) misread.push(text);
  };
  for (let length = 0; length <= 140; length++) {
    const text = "k".repeat(length);
    read(text);
    for (let at = 0; at < length; at++) {
      read(`${text.slice(0, at)}\xeb${text.slice(at + 1)}`);
      read(text);
      read(text);
    }
  }
  for (let length = 140; length >= 0; length--) read("\0".repeat(length));
  expect(misread).toEqual([]);
});
