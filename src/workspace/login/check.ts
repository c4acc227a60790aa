// What in a class would lead past its login.

import type { Problem } from "../../lib/validation.ts";
import type { Registry } from "../../workloads/spec/schema.ts";

interface Endpoint {
  readonly name: string;
  readonly protocol: string;
  readonly port: number;
  readonly serviceName?: string | undefined;
  readonly filters?: readonly object[] | undefined;
}

export function loginProblems(endpoints: readonly Endpoint[], workloads: Registry): Problem[] {
  const backendOf = ({ name, serviceName = name, port }: Endpoint) => `${serviceName}:${port}`;
  const guarded = endpoints.filter(({ protocol }) => protocol === "HTTP");
  const ofEndpoints = endpoints.flatMap((endpoint, i): Problem[] => {
    const at = (field: string) => ["spec", "accessEndpoints", i, field];
    const twin = guarded.find((it) => backendOf(it) === backendOf(endpoint));
    if (endpoint.protocol !== "HTTP" && twin)
      return [{ path: at("port"), message: `would open the endpoint ${twin.name} with no login` }];
    if (endpoint.filters?.some((it) => "requestMirror" in it))
      return [{ path: at("filters"), message: "would copy the login's cookie to a workload" }];
    return [];
  });
  const ofWorkloads = Object.values(workloads)
    .filter(({ exposure }) => exposure === "public")
    .map(({ id }) => ({
      path: ["spec", "workloads", id, "exposure"],
      message: "would lead past the login; give it an endpoint instead",
    }));
  return [...ofEndpoints, ...ofWorkloads];
}
