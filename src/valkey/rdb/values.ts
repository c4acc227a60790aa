// Finds where a value ends. Its bytes go to a server as they are, so nothing is decoded.

import { type Cursor, RdbError } from "./cursor.ts";

export const STRING = 0;
/** Valkey 9's hash whose fields expire. Redis gives the number another meaning. */
export const HASH_WITH_EXPIRIES = 22;
const LAST_REDIS_HASH = 25;
const STREAM = { first: 15, withCounters: 19, withActiveTime: 21 } as const;
const STREAM_ID = 16;
const TIME = 8;

type Skip = (cursor: Cursor) => unknown;

const string: Skip = (cursor) => cursor.skipString();
const length: Skip = (cursor) => cursor.length();
const bytes =
  (count: number): Skip =>
  (cursor) =>
    cursor.skip(count);
const all =
  (...skips: Skip[]): Skip =>
  (cursor) => {
    for (const skip of skips) skip(cursor);
  };
const lengths = (count: number): Skip => all(...Array<Skip>(count).fill(length));

/** A count, and that many items. */
function listOf(...skips: Skip[]): Skip {
  const item = all(...skips);
  return (cursor) => {
    for (let left = cursor.length(); left > 0; left--) item(cursor);
  };
}

/** The three highest lengths stand for NaN and the infinities. */
const scoreAsText: Skip = (cursor) => {
  const size = cursor.byte();
  if (size < 253) cursor.skip(size);
};

const MODULE_FIELDS = [undefined, length, length, bytes(4), bytes(8), string];

/** A module's id, and fields that each say what they are. */
export function skipModuleData(cursor: Cursor): void {
  cursor.length();
  for (let code = cursor.length(); code !== 0; code = cursor.length()) {
    const field = MODULE_FIELDS[code];
    if (!field) throw new RdbError("is damaged: a module's value is malformed");
    field(cursor);
  }
}

function stream(type: number): Skip {
  const hasCounters = type >= STREAM.withCounters;
  const pending = listOf(bytes(STREAM_ID + TIME), length);
  const times = bytes(type >= STREAM.withActiveTime ? 2 * TIME : TIME);
  const consumers = listOf(string, times, listOf(bytes(STREAM_ID)));
  const groups = listOf(string, lengths(hasCounters ? 3 : 2), pending, consumers);
  return all(listOf(string, string), lengths(hasCounters ? 8 : 3), groups);
}

export const skipSlotInfo = lengths(3);
export const skipSlotImport = all(string, listOf(length, length));

/** The types that keep a whole collection in one string, such as a listpack. */
const PACKED = [9, 10, 11, 12, 13, 16, 17, 20];

const BY_TYPE: Readonly<Record<number, Skip | undefined>> = {
  [STRING]: string,
  1: listOf(string), // list
  2: listOf(string), // set
  3: listOf(string, scoreAsText), // sorted set
  4: listOf(string, string), // hash
  5: listOf(string, bytes(8)), // sorted set
  7: skipModuleData,
  14: listOf(string), // list of ziplists
  18: listOf(length, string), // list of listpacks
  [HASH_WITH_EXPIRIES]: listOf(string, string, bytes(TIME)),
  ...Object.fromEntries(PACKED.map((type) => [type, string])),
  ...Object.fromEntries(Object.values(STREAM).map((type) => [type, stream(type)])),
};

export function skipperFor(type: number, isValkey: boolean): Skip {
  if (!isValkey && type >= HASH_WITH_EXPIRIES && type <= LAST_REDIS_HASH)
    throw new RdbError("holds a hash whose fields expire in Redis's way, which Valkey cannot read");
  const skip = BY_TYPE[type];
  if (!skip) throw new RdbError(`is damaged, or holds a value of the unknown type ${type}`);
  return skip;
}
