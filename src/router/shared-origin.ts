// In the path form all sandboxes have one browser origin. This keeps each response to its own.
//
// The rules stand twice, as ExtProc sees no response: a request would then depend on one davit
// process until its answer began. One test holds both forms to the same results.

import { PREFIX_HEADER } from "./decision/request-head.ts";

/** The page gets an origin of its own, which has no cookies, storage or service workers. */
const OWN_ORIGIN = "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads";
const ORIGIN_WIDE = ["service-worker-allowed", "clear-site-data"];

/** `prefix` is `/sandboxes/<id>/<port>`. Headers are names and values in turn. */
export function confined(headers: readonly string[], prefix: string): string[] {
  const result = ["Content-Security-Policy", OWN_ORIGIN];
  for (let i = 0; i < headers.length; i += 2) {
    const [name = "", value = ""] = [headers[i], headers[i + 1]];
    const lower = name.toLowerCase();
    if (!ORIGIN_WIDE.includes(lower))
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

/** For Envoy's Lua filter, which must come after ExtProc. */
export const CONFINING_LUA = `function envoy_on_request(request)
  local prefix = request:headers():get("${PREFIX_HEADER}")
  if not prefix then return end
  request:headers():remove("${PREFIX_HEADER}")
  request:streamInfo():dynamicMetadata():set("davit", "prefix", prefix)
end

local function confined(cookie, prefix)
  local kept, path = {}, "/"
  for part in (cookie .. ";"):gmatch("([^;]*);") do
    local name = #kept > 0 and (part:lower() .. "="):match("^%s*(%a+)%s*=")
    if name == "path" then
      path = part:match("^[^=]*=%s*(/.*)") or path
    elseif name ~= "domain" then
      table.insert(kept, part)
    end
  end
  path = path:match("^.*%S")
  if (path .. "/"):sub(1, #prefix + 1) ~= prefix .. "/" then path = prefix .. path end
  return table.concat(kept, ";") .. "; Path=" .. path
end

function envoy_on_response(response)
  local own = response:streamInfo():dynamicMetadata():get("davit")
  if not own then return end
  local headers, cookies = response:headers(), {}
  for name, value in pairs(headers) do
    if name == "set-cookie" then table.insert(cookies, value) end
  end
  for _, name in ipairs({"set-cookie", "${ORIGIN_WIDE.join('", "')}"}) do headers:remove(name) end
  headers:add("content-security-policy", "${OWN_ORIGIN}")
  for _, cookie in ipairs(cookies) do headers:add("set-cookie", confined(cookie, own.prefix)) end
end
`;
