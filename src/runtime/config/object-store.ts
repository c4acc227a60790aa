// The `objectStore` section of the config file.

import { z } from "zod";
import { dnsName } from "../kinds/names.ts";

const url = z.url({ protocol: /^https?$/, error: "must be a URL such as https://s3.example.com" });

const s3 = z.strictObject({
  bucket: z.string().min(1).describe("The bucket, which must exist."),
  endpoint: url.optional().describe("Defaults to Amazon's for the region."),
  region: z
    .string()
    .regex(/^[a-z0-9-]+$/, "must be a region such as eu-west-1")
    .default("us-east-1")
    .describe("The bucket's region."),
  prefix: z
    .string()
    .regex(/^([\w-][\w.-]*(\/[\w-][\w.-]*)*\/?)?$/, "must be a path such as team/davit")
    .default("")
    .describe("A path within the bucket."),
  credentialsSecret: dnsName
    .optional()
    .describe(
      "A Secret in davit's namespace with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and perhaps AWS_SESSION_TOKEN.",
    ),
  webIdentity: z
    .strictObject({
      roleArn: z.string().min(1).optional().describe("Defaults to AWS_ROLE_ARN."),
      tokenFile: z.string().min(1).optional().describe("Defaults to AWS_WEB_IDENTITY_TOKEN_FILE."),
      endpoint: url.optional().describe("STS. Defaults to Amazon's for the region."),
    })
    .optional()
    .describe("With no Secret, davit exchanges a web-identity token for keys."),
});

export type S3Settings = z.output<typeof s3>;

export const objectStoreSettings = z
  .strictObject({
    directory: z
      .string()
      .min(1)
      .optional()
      .describe("A folder. With several replicas, it must be on a volume that they all share."),
    s3: s3.optional().describe("An S3 bucket."),
  })
  .refine(({ directory, s3 }) => !(directory && s3), "set directory or s3, not both");
