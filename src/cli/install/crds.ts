import type { Command } from "commander";
import { parts } from "../../parts.ts";
import { crdOf } from "../../runtime/kinds/crd.ts";
import { print, toYaml } from "../output.ts";

export function define(command: Command): void {
  command.action(() =>
    print(toYaml(...parts.flatMap((part) => part.kinds).map((kind) => crdOf(kind)))),
  );
}
