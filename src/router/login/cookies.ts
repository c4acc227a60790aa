// davit's two cookies. Neither has a Domain, so a browser sends each to one host only.

/** `session` admits an owner. `login` ties a provider's answer to the browser that asked. */
export type CookieKind = "session" | "login";

const OURS = /^(?:__Host-)?davit-(?:session|login)=/;
/** A sibling host can plant more, and each costs a MAC. */
const MAX_OF_A_NAME = 8;

/** The prefix makes a browser refuse one that a sibling host sets. It needs HTTPS. */
function nameOf(kind: CookieKind, origin: string): string {
  return origin.startsWith("https:") ? `__Host-davit-${kind}` : `davit-${kind}`;
}

function pairsIn(header: string): string[] {
  return header.split(";").map((pair) => pair.trim());
}

export function cookiesIn(header: string | undefined, kind: CookieKind, origin: string): string[] {
  const prefix = `${nameOf(kind, origin)}=`;
  return pairsIn(header ?? "")
    .filter((pair) => pair.startsWith(prefix))
    .slice(-MAX_OF_A_NAME)
    .map((pair) => pair.slice(prefix.length));
}

/** The header line that the workload gets: its own cookies, if there are any. */
export function workloadCookieLine(header: string): string {
  const pairs = pairsIn(header).filter((pair) => pair !== "" && !OURS.test(pair));
  return pairs.length > 0 ? `Cookie: ${pairs.join("; ")}\r\n` : "";
}

export function setCookieLine(kind: CookieKind, origin: string, value: string, ms: number): string {
  const attributes = `Path=/; Max-Age=${Math.ceil(ms / 1000)}; HttpOnly; SameSite=Lax`;
  const secure = origin.startsWith("https:") ? "; Secure" : "";
  return `Set-Cookie: ${nameOf(kind, origin)}=${value}; ${attributes}${secure}\r\n`;
}
