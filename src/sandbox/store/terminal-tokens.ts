// Tokens that open a sandbox's terminal once. They stand on its Pod, so that every replica knows of
// one and only one can use it.

import { randomHex, sha256 } from "../../lib/digest.ts";
import { SandboxError, sandboxNotFound } from "../model/errors.ts";
import type { Sandbox } from "../model/sandbox.ts";
import type { PodChange } from "./changes.ts";
import { TERMINAL_PREFIX } from "./marks.ts";
import type { ClaimedPod } from "./record.ts";
import { claimOf } from "./record.ts";
import type { SandboxStore } from "./store.ts";

const TOKEN_LIFE_MS = 30_000;
const MAX_OPEN_TOKENS = 32;
/** Another replica may have issued it a moment ago. Its bearer has no key, so nobody is asked. */
const WATCH_LAG_MS = 2000;

const annotationOf = (token: string): string => TERMINAL_PREFIX + sha256(token).slice(0, 40);

/** `holder` is `admin`, or a tenant key's id. */
export async function issueTerminalToken(
  store: SandboxStore,
  sandbox: Sandbox,
  holder: string,
): Promise<string> {
  const token = randomHex(32);
  const updated = await store.update(sandbox, ({ pod }) => {
    const now = store.clock.now();
    const tokens = Object.entries(pod.metadata.annotations ?? {}).filter(([key]) =>
      key.startsWith(TERMINAL_PREFIX),
    );
    const expired = tokens.filter(([, value]) => Number.parseInt(value, 10) < now);
    if (tokens.length - expired.length >= MAX_OPEN_TOKENS)
      throw new SandboxError(
        "TOO_MANY_TOKENS",
        `${MAX_OPEN_TOKENS} tokens are waiting to be used.`,
      );
    const dropped = Object.fromEntries(expired.map(([key]) => [key, null]));
    return {
      annotations: { ...dropped, [annotationOf(token)]: `${now + TOKEN_LIFE_MS} ${holder}` },
    };
  });
  if (!updated) throw sandboxNotFound(sandbox.id);
  return token;
}

/** Its holder, unless the token is wrong, used or expired. */
export async function redeemTerminalToken(
  store: SandboxStore,
  id: string,
  token: string,
): Promise<string | undefined> {
  const { cache, clock } = store;
  const annotation = annotationOf(token);
  const hasIt = (it: Sandbox | undefined): boolean =>
    it?.state === "running" && !!claimOf(it).pod.metadata.annotations?.[annotation];
  const late = new AbortController();
  const cancel = clock.after(WATCH_LAG_MS, () => late.abort());
  const sandbox = await cache
    .until(id, hasIt, late.signal)
    .then(
      (it) => it,
      () => undefined,
    )
    .finally(cancel);
  let grant: string | undefined;
  const take = ({ pod }: ClaimedPod): PodChange | undefined => {
    grant = pod.metadata.annotations?.[annotation];
    return grant === undefined ? undefined : { annotations: { [annotation]: null } };
  };
  if (!sandbox || !(await store.update(sandbox, take))) return undefined;
  const [expiry, holder] = grant?.split(" ") ?? [];
  return Number(expiry) >= clock.now() ? holder : undefined;
}
