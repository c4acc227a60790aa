// A kubeconfig's `as` fields, as the headers that every request must carry.
import { UserError } from "../lib/errors.ts";
import type { Login } from "./kubeconfig.ts";

export function impersonationHeaders(user: Login["user"]): Record<string, string> {
  const extras = Object.entries(user["as-user-extra"] ?? {});
  const asked: [field: string, header: string, values: (string | undefined)[]][] = [
    ["as", "impersonate-user", [user.as]],
    ["as-uid", "impersonate-uid", [user["as-uid"]]],
    ["as-groups", "impersonate-group", user["as-groups"] ?? []],
    ...extras.map(([key, values]): (typeof asked)[number] => [
      `as-user-extra.${key}`,
      `impersonate-extra-${encodeURIComponent(key)}`,
      values,
    ]),
  ];
  const headers: Record<string, string> = {};
  for (const [field, header, [value, ...more]] of asked) {
    // Bun joins a repeated header with commas, which the API server would take for one name.
    if (more.length > 0)
      throw new UserError(`the kubeconfig has several values in ${field}; davit can send only one`);
    if (!value) continue;
    if (!user.as) throw new UserError(`the kubeconfig sets ${field} without a user in "as"`);
    // A header is sent one byte to a character, and the server reads UTF-8.
    headers[header] = Buffer.from(value).toString("latin1");
  }
  return headers;
}
