import type { MethodDefinition } from "@grpc/grpc-js";
import { fromJSON } from "@grpc/proto-loader";
import { parse } from "protobufjs";
import source from "../../../proto/sandbox/ctrlplane/v1/control_plane.proto" with { type: "text" };

export interface PushRouteRequest {
  readonly sandboxId: string;
  readonly namespace: string;
  readonly podName: string;
}

export interface EvictRouteRequest {
  readonly sandboxId: string;
}

export interface GetLastActiveResponse {
  readonly lastActive: Readonly<Record<string, string>>;
}

type ControlPlaneService = {
  readonly PushRoute: MethodDefinition<PushRouteRequest, object>;
  readonly EvictRoute: MethodDefinition<EvictRouteRequest, object>;
  readonly GetLastActive: MethodDefinition<object, GetLastActiveResponse>;
  readonly GetWaking: MethodDefinition<object, { readonly sandboxIds: string[] }>;
};

const definitions = fromJSON(parse(source).root.toJSON(), { defaults: true });

export const controlPlaneService = definitions[
  "sandbox.ctrlplane.v1.ControlPlaneService"
] as unknown as ControlPlaneService;
