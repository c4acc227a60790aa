// NetworkPolicy's peers and rules. They are spelled out because a misspelled key, if it were
// dropped, would leave a rule that admits everything.
import { z } from "zod";
import { stringMap } from "../../runtime/kinds/fields.ts";

const selector = z.strictObject({
  matchLabels: stringMap.optional().describe("Labels that must all match."),
  matchExpressions: z
    .array(
      z.strictObject({
        key: z.string().max(317).describe("The label's key."),
        operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]).describe("The test."),
        values: z
          .array(z.string().max(63))
          .max(64)
          .optional()
          .describe("The values for In and NotIn."),
      }),
    )
    .max(32)
    .optional()
    .describe("Tests that must all hold."),
});

const cidr = z
  .string()
  .max(43)
  .regex(/^[0-9a-fA-F:.]+\/[0-9]{1,3}$/, "must be a range such as 10.0.0.0/8");

export const networkPeer = z.strictObject({
  podSelector: selector.optional().describe("Selects Pods."),
  namespaceSelector: selector.optional().describe("Selects namespaces."),
  ipBlock: z
    .strictObject({
      cidr: cidr.describe("The range."),
      except: z.array(cidr).max(64).optional().describe("Ranges within it to leave out."),
    })
    .optional()
    .describe("Selects addresses."),
});

export const egressRule = z.strictObject({
  to: z.array(networkPeer).min(1).max(64).describe("The destinations, as in a NetworkPolicy."),
  ports: z
    .array(
      z.strictObject({
        protocol: z.enum(["TCP", "UDP", "SCTP"]).optional().describe("Defaults to TCP."),
        port: z.int().min(1).max(65_535).describe("The port."),
        endPort: z.int().min(1).max(65_535).optional().describe("Makes it a range."),
      }),
    )
    .max(64)
    .optional()
    .describe("Left out, every port."),
});
