// The `valkey` section of the config file.
import { z } from "zod";
import { dnsName } from "../runtime/kinds/names.ts";

export const valkeySettings = z.strictObject({
  clusterDomain: dnsName
    .default("cluster.local")
    .describe("Ends the host names in connection Secrets and certificates."),
});

export type ValkeySettings = z.output<typeof valkeySettings>;
