// The Secret that each Pod mounts. The scripts are in it, so that changing them restarts nothing.
import { hashOf } from "../../lib/digest.ts";
import type { SecretValues } from "../instance/instance.ts";
import { type InstanceObject, modeOf, portOf } from "../instance/layout.ts";
import common from "../pod/common.sh" with { type: "text" };
import ready from "../pod/ready.sh" with { type: "text" };
import start from "../pod/start.sh" with { type: "text" };
import stop from "../pod/stop.sh" with { type: "text" };
import { configText, type Directive } from "../protocol/quote.ts";
import { type TlsMaterial, tlsFiles } from "../tls/material.ts";
import {
  type AclAccount,
  aclArguments,
  type InstanceCredentials,
  OPERATOR,
  replicationUser,
} from "./credentials.ts";
import { baseSettings } from "./settings.ts";

export const FILES_PATH = "/etc/davit";
export const RUN_PATH = "/run/davit";

export interface FileInputs {
  readonly credentials: InstanceCredentials;
  readonly accounts: readonly AclAccount[];
  readonly tls: TlsMaterial | undefined;
  /** The user's settings, as the start script reads them. */
  readonly settings: string | undefined;
}

export function accountTag(account: AclAccount): string {
  return `user:${hashOf([account.username, aclArguments(account)])}`;
}

export function renderFiles(object: InstanceObject, inputs: FileInputs): SecretValues {
  const { credentials, accounts, tls, settings } = inputs;
  return {
    "common.sh": common,
    "start.sh": start,
    "ready.sh": ready,
    "stop.sh": stop,
    "server.conf": configText(directives(object, inputs)),
    settings,
    "user-tags": accounts.map((account) => `~${accountTag(account)}`).join(" "),
    "operator-password": credentials.operator,
    "replication-password": credentials.replication,
    "sentinel-password": credentials.sentinel,
    "exporter-password": credentials.exporter,
    ...(tls && tlsFiles(tls)),
  };
}

function directives(
  object: InstanceObject,
  { credentials, accounts, tls }: FileInputs,
): Directive[] {
  const port = portOf(object);
  const secure: Directive[] = [
    ["port", 0],
    ["tls-port", port],
    ["tls-cert-file", `${FILES_PATH}/tls.crt`],
    ["tls-key-file", `${FILES_PATH}/tls.key`],
    ["tls-ca-cert-file", `${FILES_PATH}/ca.crt`],
    ["tls-replication", "yes"],
    ["tls-cluster", "yes"],
    ["tls-auth-clients", "optional"],
  ];
  const data: Directive[] = [
    ["masterauth", credentials.replication],
    ...Object.entries(baseSettings(object.spec)),
  ];
  const byMode: Record<string, Directive[]> = {
    cluster: [...data, ["cluster-enabled", "yes"], ["cluster-allow-replica-migration", "no"]],
    // The replicas are davit's witnesses that a primary has gone silent.
    failover: [...data, ["masteruser", replicationUser(0)], ["repl-ping-replica-period", 1]],
    sentinel: [
      ["sentinel", "sentinel-user", OPERATOR],
      ["sentinel", "sentinel-pass", credentials.operator],
    ],
  };
  return [
    ...(tls ? secure : [["port", port]]),
    ["bind", "*", "-::*"],
    ["protected-mode", "no"],
    ["unixsocket", `${RUN_PATH}/server.sock`],
    ["unixsocketperm", "660"],
    ["dir", "/data"],
    ...(byMode[modeOf(object)] ?? []),
    ...accounts.map((account) => ["user", account.username, ...aclArguments(account)]),
  ];
}
