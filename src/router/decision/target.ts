// Which sandbox and port a request asks for.
import {
  AUTHORITY,
  E2B_ID,
  E2B_PORT,
  PATH,
  type RequestHead,
  SANDBOX_ID,
  SANDBOX_PORT,
} from "./request-head.ts";

export interface Target {
  readonly id: string;
  readonly port: number;
  /** As the sandbox will see it. */
  readonly path: string;
  /** Whether the client expects E2B's errors. */
  readonly e2b: boolean;
  /** In the path form, what was taken off the path. Otherwise empty. */
  readonly prefix: string;
}

export const ID_SHAPE = /^[\w.-]{1,128}$/;

const HOST_FORM = /^(\d+)-([^.]+)\.([^:]+?)\.?(?::\d+)?$/;
const PATH_FORM = /^\/sandboxes\/([^/?]+)\/([^/?]*)\/?(.*)$/s;

export const NO_TARGET =
  "The request names no sandbox. Send the headers x-sandbox-id and x-sandbox-port (or " +
  "E2b-Sandbox-Id and E2b-Sandbox-Port), or use the host <port>-<id>.<domain> or the path " +
  "/sandboxes/<id>/<port>/";

/** The form in which `findTarget` takes a domain. */
export function bareDomain(domain: string): string {
  return domain.replace(/\.?(:\d+)?$/, "").toLowerCase();
}

/** Returns the target, or what is wrong with the request. */
export function findTarget({ values }: RequestHead, domain: string): Target | string {
  const path = values[PATH];
  if (path === undefined || path[0] !== "/") return "The path must start with /";

  const id = values[SANDBOX_ID];
  if (id) return target(id, values[SANDBOX_PORT], path, false) ?? badPort("x-sandbox-port");
  const e2bId = values[E2B_ID];
  if (e2bId) return target(e2bId, values[E2B_PORT], path, true) ?? badPort("E2b-Sandbox-Port");

  const host = HOST_FORM.exec(values[AUTHORITY]?.toLowerCase() ?? "");
  if (host?.[2] && host[3] === domain) {
    return target(host[2], host[1], path, true) ?? badPort("The port in the host name");
  }
  const prefix = PATH_FORM.exec(path);
  if (prefix?.[1]) {
    const found = target(prefix[1], prefix[2], `/${prefix[3]}`, false);
    if (!found) return badPort("The port in the path");
    return { ...found, prefix: `/sandboxes/${prefix[1]}/${prefix[2]}` };
  }
  return NO_TARGET;
}

function target(id: string, digits: string | undefined, path: string, e2b: boolean) {
  if (digits === undefined || digits.length > 5) return undefined;
  let port = 0;
  for (let i = 0; i < digits.length; i++) {
    const digit = digits.charCodeAt(i) - 48;
    if (digit < 0 || digit > 9) return undefined;
    port = port * 10 + digit;
  }
  return port >= 1 && port <= 65535 ? { id, port, path, e2b, prefix: "" } : undefined;
}

function badPort(where: string): string {
  return `${where} must be a number from 1 to 65535`;
}
