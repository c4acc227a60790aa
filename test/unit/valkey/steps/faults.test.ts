import { expect, test } from "bun:test";
import { busySeconds } from "../../../../src/valkey/failover/busy.ts";
import { Connection } from "../../../../src/valkey/protocol/connection.ts";
import { isBusy } from "../../../../src/valkey/servers/member.ts";
import { availability } from "../../../../src/valkey/steps/conclude.ts";
import { faultOf } from "../../../../src/valkey/steps/faults.ts";
import { eventually } from "../../../support/eventually.ts";
import { startServer } from "../local-server.ts";
import { member } from "../members.ts";

test("a server that cannot write its log is named, and is not available", async () => {
  await using server = await startServer("appendonly yes", "trap '' XFSZ; ulimit -f 64");
  expect(faultOf(member("f-0", await server.info()))).toBeUndefined();
  await server.connection.call(["SET", "large", Buffer.alloc(100_000)]);
  await expect(server.connection.call(["SET", "a", 1])).rejects.toThrow("MISCONF");
  const full = member("f-0", await server.info());
  expect(faultOf(full)).toMatchObject({ state: "stalled", reason: "VolumeNotWritable" });
  expect(availability([full], faultOf(full)).status).toBe("False");
}, 60_000);

test("a server with no room for another client is named, also if davit is the one left out", async () => {
  await using server = await startServer("maxclients 2");
  expect(faultOf(member("f-0", await server.info()))).toBeUndefined();
  using last = await Connection.open(server.address);
  await last.call(["PING"]);
  expect(faultOf(member("f-0", await server.info())).reason).toBe("TooManyClients");
  const login = { ...server.address, username: "default", password: "any" };
  const silence = await Connection.open(login).catch(({ message }) => message);
  expect(faultOf(member("f-0", undefined, { silence }))?.reason).toBe("TooManyClients");
}, 60_000);

test("a primary in a script is told from a dead one, before and after it says BUSY", async () => {
  const set = (downAfter) => ({
    spec: { monitor: { downAfter } },
    status: { primary: { pod: "f-0" } },
  });
  let silent;
  {
    await using server = await startServer("busy-reply-threshold 50");
    silent = [member("f-0", undefined, { internal: server.address })];
    using other = await Connection.open(server.address);
    server.connection.send([["EVAL", "while true do end", 0]]).catch(() => undefined);
    const silence = await eventually(() =>
      other.call(["INFO"]).then(
        () => undefined,
        ({ message }) => message,
      ),
    );
    expect(isBusy({ silence })).toBe(true);
    expect(await eventually(() => busySeconds(set("5s"), silent))).toBe(7);
    expect(await busySeconds(set("2s"), silent)).toBeUndefined();
  }
  expect(await busySeconds(set("5s"), silent)).toBeUndefined();
}, 60_000);
