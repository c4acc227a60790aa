import { Secrets } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { UserError } from "../../lib/errors.ts";
import { isOwnedBy } from "../../runtime/ownership/marks.ts";
import { decode, type SecretValues } from "../../valkey/instance/instance.ts";
import type { AnyValkey } from "./status.ts";

/** The values of the instance's Secret `<name>-<suffix>`, read with the user's own rights. */
export async function secretOf(
  kube: KubeClient,
  object: AnyValkey,
  suffix: string,
): Promise<SecretValues> {
  const name = `${object.metadata.name}-${suffix}`;
  const secret = await kube.get(Secrets, { namespace: object.metadata.namespace, name });
  if (secret && isOwnedBy(secret, object)) return decode(secret.data);
  throw new UserError(`davit has not made the Secret ${name} yet`);
}
