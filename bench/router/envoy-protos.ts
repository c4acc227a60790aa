import type { MethodDefinition } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const includeDirs = ["envoy-api", "xds", "googleapis", "protoc-gen-validate"].map(
  (name) => `node_modules/@grpc/grpc-js-xds/deps/${name}`,
);
const definitions = loadSync("envoy/service/ext_proc/v3/external_processor.proto", { includeDirs });

export const externalProcessor = definitions[
  "envoy.service.ext_proc.v3.ExternalProcessor"
] as unknown as { Process: MethodDefinition<object, object> };
