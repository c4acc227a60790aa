// The Secret that tells a client how to connect.
import { type Address, formatAddress } from "../../lib/address.ts";

export interface ClientEndpoint extends Address {
  readonly ca: string | undefined;
  /** Further keys, such as the Sentinels' addresses. */
  readonly more: Readonly<Record<string, string | undefined>>;
}

export function connectionValues(
  { host, port, ca, more }: ClientEndpoint,
  username: string,
  password: string | undefined,
): Record<string, string> {
  const login = password ? `${encodeURIComponent(username)}:${encodeURIComponent(password)}@` : "";
  const values = {
    host,
    port: String(port),
    username,
    password: password ?? "",
    url: `${ca ? "rediss" : "redis"}://${login}${formatAddress({ host, port })}`,
    "ca.crt": ca,
    ...more,
  };
  return Object.fromEntries(
    Object.entries(values).filter(([, value]) => value !== undefined),
  ) as Record<string, string>;
}
