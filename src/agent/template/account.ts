import { appendFileSync, chownSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { readOptional } from "../accounts.ts";

const FIRST_ID = 1000;

/** Templates take E2B's account for granted: `user`, with /home/user and sudo. Only root can make it. */
export function provideAccount(): void {
  const [users, groups] = [readOptional("/etc/passwd"), readOptional("/etc/group")];
  if (process.getuid?.() !== 0 || /^user:/m.test(users)) return;
  let uid = FIRST_ID;
  while (new RegExp(`^[^:]*:[^:]*:${uid}:`, "m").test(`${users}\n${groups}`)) uid++;
  const gid = Number(/^user:[^:]*:(\d+):/m.exec(groups)?.[1] ?? uid);
  mkdirSync("/etc/sudoers.d", { recursive: true });
  addLine(
    "/etc/passwd",
    `user:x:${uid}:${gid}::/home/user:${existsSync("/bin/bash") ? "/bin/bash" : "/bin/sh"}`,
  );
  if (gid === uid) addLine("/etc/group", `user:x:${gid}:`);
  if (existsSync("/etc/shadow")) addLine("/etc/shadow", "user:*:::::::");
  // It takes effect whenever sudo is installed.
  writeFileSync("/etc/sudoers.d/user", "user ALL=(ALL:ALL) NOPASSWD: ALL\n", { mode: 0o440 });
  mkdirSync("/home/user", { recursive: true });
  chownSync("/home/user", uid, gid);
}

function addLine(path: string, line: string): void {
  appendFileSync(path, `${/[^\n]$/.test(readOptional(path)) ? "\n" : ""}${line}\n`);
}
