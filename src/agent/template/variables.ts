import type { Environment } from "../processes/program.ts";

const REFERENCE = /\\\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?:(:?)([-+])([^{}]*))?\}/g;

/** A Dockerfile's forms: `$A`, `${A}`, a default after `-`, an alternative after `+`, and `\$`. */
export function expandVariables(text: string, environment: Environment): string {
  return text.replace(
    REFERENCE,
    (_, ...[bare, braced, colon, operator, word]: (string | undefined)[]) => {
      const name = bare ?? braced;
      if (name === undefined) return "$";
      const value = Object.hasOwn(environment, name) ? environment[name] : undefined;
      const isSet = colon ? !!value : value !== undefined;
      if (operator === "+") return isSet ? expandVariables(word ?? "", environment) : "";
      return operator && !isSet ? expandVariables(word ?? "", environment) : (value ?? "");
    },
  );
}
