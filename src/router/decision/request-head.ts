// The few headers that routing reads. ExtProc and the gateway each fill one of these.

export const HEADER_NAMES = [
  ":path",
  ":authority",
  "x-sandbox-id",
  "x-sandbox-port",
  "e2b-sandbox-id",
  "e2b-sandbox-port",
  "agentbox-api-key",
  "x-api-key",
  "x-access-token",
  "e2b-traffic-access-token",
] as const;

/** Positions in `HEADER_NAMES`. */
export const PATH = 0;
export const AUTHORITY = 1;
export const SANDBOX_ID = 2;
export const SANDBOX_PORT = 3;
export const E2B_ID = 4;
export const E2B_PORT = 5;
export const API_KEY = 6;
export const E2B_API_KEY = 7;
export const ACCESS_TOKEN = 8;
export const TRAFFIC_TOKEN = 9;

/** Overwritten on every request that Envoy routes. */
export const DESTINATION_HEADER = "x-envoy-original-dst-host";
export const ROUTED_ID_HEADER = "x-davit-sandbox";
/** Set for a port that speaks TLS. Envoy picks its route by it. */
export const TLS_HEADER = "x-davit-tls";
/** Set in the path form. Envoy confines the response to it. */
export const PREFIX_HEADER = "x-davit-prefix";

export class RequestHead {
  readonly values: (string | undefined)[] = HEADER_NAMES.map(() => undefined);
  /** A header that came twice. Two hops could each believe a different one. */
  repeated: string | undefined;

  set(header: number, value: string): void {
    if (this.values[header] !== undefined) this.repeated = HEADER_NAMES[header];
    this.values[header] = value;
  }

  clear(): void {
    for (let header = 0; header < HEADER_NAMES.length; header++) this.values[header] = undefined;
    this.repeated = undefined;
  }

  copy(): RequestHead {
    const copy = new RequestHead();
    Object.assign(copy.values, this.values);
    copy.repeated = this.repeated;
    return copy;
  }
}
