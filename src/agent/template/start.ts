// Starts a template's server. E2B keeps it running in a memory image; here each sandbox starts it.

import { Failure } from "../protocol/failure.ts";
import type { Session } from "../session.ts";
import { type Print, runShell } from "./shell.ts";

const RETRY_MS = 50;
export const READY_WITHIN_MS = 300_000;

/** Resolves once the ready command has passed. */
export async function startTemplate(session: Session, print?: Print): Promise<void> {
  const { startCommand, readyCommand } = session.settings;
  const server = startCommand ? runShell(startCommand, session.caller(""), print) : undefined;
  const late = AbortSignal.timeout(READY_WITHIN_MS);
  let problem: string | undefined;
  let stopCheck: (() => void) | undefined;
  const giveUp = (why: string | undefined): void => {
    problem ??= why;
    if (why) stopCheck?.();
  };
  void server?.failure.then((why) => giveUp(why && `the start command ended with ${why}`));
  late.onabort = () =>
    giveUp(
      `the ready command did not pass within ${READY_WITHIN_MS / 1000} s\n${server?.tail() ?? ""}`.trim(),
    );
  while (readyCommand && !problem) {
    while (session.frozen) await session.frozen;
    const check = runShell(readyCommand, session.caller(""));
    stopCheck = check.kill;
    if (!(await check.failure)) break;
    await Bun.sleep(RETRY_MS);
  }
  session.loopback.scan();
  if (problem) throw new Failure("failed_precondition", problem);
}
