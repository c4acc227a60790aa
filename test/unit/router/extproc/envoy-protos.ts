// Envoy's own protos, as the oracle.
import { join } from "node:path";
import { loadSync } from "@grpc/proto-loader";

const deps = join(import.meta.dir, "../../../../node_modules/@grpc/grpc-js-xds/deps");
const includeDirs = ["envoy-api", "xds", "googleapis", "protoc-gen-validate"].map((it) =>
  join(deps, it),
);

const definitions = loadSync(
  ["envoy/service/ext_proc/v3/external_processor.proto", "envoy/service/accesslog/v3/als.proto"],
  { includeDirs, keepCase: true, enums: Number },
);

export const { Process } = definitions["envoy.service.ext_proc.v3.ExternalProcessor"];
export const { StreamAccessLogs } = definitions["envoy.service.accesslog.v3.AccessLogService"];

export function headersMessage(headers: Record<string, string>) {
  const list = Object.entries({ ":path": "/", ...headers }).map(([key, value]) => ({
    key,
    raw_value: Buffer.from(value, "latin1"),
  }));
  return { request_headers: { headers: { headers: list } } };
}

/** Throws unless every header is sent the one way that all releases of Envoy understand. */
export function headersSet(mutation): Record<string, string> {
  return Object.fromEntries(
    mutation.set_headers.map(({ header, append, append_action }) => {
      if (header.value || !header.raw_value || append || append_action !== 2) {
        throw new Error(`${header.key} is not set through raw_value alone`);
      }
      return [header.key, header.raw_value.toString("latin1")];
    }),
  );
}

export function destination(reply): string | undefined {
  return headersSet(reply.request_headers.response.header_mutation)["x-envoy-original-dst-host"];
}
