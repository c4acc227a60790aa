// In the path form all sandboxes have one browser origin. This keeps each response to its own.

/** The page gets an origin of its own, which has no cookies, storage or service workers. */
const OWN_ORIGIN = "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads";
const ORIGIN_WIDE = new Set(["service-worker-allowed", "clear-site-data"]);

/** `prefix` is `/sandboxes/<id>/<port>`. Headers are names and values in turn. */
export function confined(headers: readonly string[], prefix: string): string[] {
  const result = ["Content-Security-Policy", OWN_ORIGIN];
  for (let i = 0; i < headers.length; i += 2) {
    const [name = "", value = ""] = [headers[i], headers[i + 1]];
    const lower = name.toLowerCase();
    if (!ORIGIN_WIDE.has(lower))
      result.push(name, lower === "set-cookie" ? confinedCookie(value, prefix) : value);
  }
  return result;
}

function confinedCookie(cookie: string, prefix: string): string {
  const [pair, ...attributes] = cookie.split(";");
  const path = attributes
    .map((it) => /^\s*path\s*=\s*(\/.*)/i.exec(it)?.[1]?.trimEnd())
    .findLast(Boolean);
  const isWithin = `${path}/`.startsWith(`${prefix}/`);
  const others = attributes.filter((it) => !/^\s*(path|domain)\s*(=|$)/i.test(it));
  return [pair, ...others, ` Path=${isWithin ? path : prefix + (path ?? "/")}`].join(";");
}
