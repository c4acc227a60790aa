// Keeps other pages from acting with an owner's cookie.
//
// All workspaces share one domain, so to a browser they are one site and SameSite does not part
// them. Another workspace's page may link to this one, and do nothing else.

import { FETCH_SITE, type Headers, ORIGIN } from "../gateway/heads.ts";
import type { Site } from "./protocol.ts";

export function isCrossOrigin(headers: Headers, method: string, { siblings }: Site): boolean {
  const relation = headers.withRole(FETCH_SITE);
  if (relation === "same-origin" || relation === "none") return false;
  const origin = headers.withRole(ORIGIN);
  if (origin !== undefined) return !siblings.includes(origin);
  if (relation === undefined) return false;
  if (method === "GET" && headers.named("sec-fetch-dest") === "document") return false;
  // A frame, an image or a script, which come with no Origin.
  return !siblings.includes(URL.parse(headers.named("referer") ?? "")?.origin ?? "");
}
