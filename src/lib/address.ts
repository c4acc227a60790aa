import { z } from "zod";
import { UserError } from "./errors.ts";

export interface Address {
  readonly host: string;
  readonly port: number;
}

const ADDRESS = /^(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):([0-9]{1,5})$/;

/** `host:port` or `[IPv6]:port`. */
export const address = z
  .string()
  .refine(
    (text) => Number(ADDRESS.exec(text)?.[3]) <= 65_535,
    "must be host:port, such as 127.0.0.1:8080 or [::1]:8080",
  );

/** No host means every interface. */
export function parseAddress(text: string): Address {
  const [, v6, host, port] = ADDRESS.exec(text) ?? [];
  return { host: v6 ?? (host || "0.0.0.0"), port: Number(port) };
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Runs `listen`, and words its failure for the config key `listen.<name>`. */
export function listenOn<T>(name: string, text: string, listen: (at: Address) => T): T {
  try {
    return listen(parseAddress(text));
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const why = code === "EADDRINUSE" ? "the address is in use, or is not this machine's" : message;
    throw new UserError(`cannot listen on ${text} (listen.${name}): ${why}`, { cause });
  }
}
