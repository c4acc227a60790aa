// Shell completion, written from the command tree.
import { Argument, type Command } from "commander";
import { print } from "./output.ts";

/** For each path such as `davit sandbox key`, the words that may follow it. */
type Words = [path: string, subcommands: string[], flags: string[]][];

const SCRIPTS: Record<string, (words: Words) => string> = {
  bash,
  zsh: (words) => `autoload -U +X bashcompinit && bashcompinit\n${bash(words)}`,
  fish,
};

export function define(command: Command, wholeProgram: () => Promise<Command>): void {
  command
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .addHelpText(
      "after",
      "\nFor bash or zsh: source <(davit completion bash)\nFor fish: davit completion fish | source",
    )
    .action(async (shell: string) =>
      print(SCRIPTS[shell]?.(wordsOf(await wholeProgram(), "davit")) ?? ""),
    );
}

function wordsOf(command: Command, path: string): Words {
  const flags = [...command.options.flatMap(({ long }) => long ?? []), "--help"];
  const choices = command.registeredArguments.flatMap(({ argChoices }) => argChoices ?? []);
  const names = [...command.commands.map((sub) => sub.name()), ...choices];
  return [
    [path, names, flags],
    ...command.commands.flatMap((sub) => wordsOf(sub, `${path} ${sub.name()}`)),
  ];
}

function bash(words: Words): string {
  const cases = words.map(
    ([path, names, flags]) =>
      `    "${path}") names="${names.join(" ")}" flags="${flags.join(" ")}" ;;`,
  );
  return `_davit_words() {
  case $1 in
${cases.join("\n")}
    *) return 1 ;;
  esac
}
_davit() {
  local at=davit names flags i word=\${COMP_WORDS[COMP_CWORD]}
  _davit_words "$at"
  for ((i = 1; i < COMP_CWORD; i++)); do
    if _davit_words "$at \${COMP_WORDS[i]}"; then at="$at \${COMP_WORDS[i]}"; fi
  done
  if [[ $word == -* ]]; then names=$flags; fi
  COMPREPLY=($(compgen -W "$names" -- "$word"))
}
complete -o default -F _davit davit`;
}

function fish(words: Words): string {
  const lines = words.flatMap(([path, names, flags]) => {
    const seen = path
      .split(" ")
      .slice(1)
      .map((name) => `__fish_seen_subcommand_from ${name}`);
    const here = [
      ...seen,
      ...(names.length > 0 ? [`not __fish_seen_subcommand_from ${names.join(" ")}`] : []),
    ];
    const prefix = `complete -c davit -n '${here.join("; and ")}'`;
    return [
      ...(names.length > 0 ? [`${prefix} -f -a '${names.join(" ")}'`] : []),
      `${prefix} ${flags.map((flag) => `-l ${flag.slice(2)}`).join(" ")}`,
    ];
  });
  return lines.join("\n");
}
