// A user's ACL rules, from the text that they wrote.

const ABOUT_PASSWORDS = /^([<>#!]|(nopass|resetpass|reset|on|off)$)/i;
const GRANTS_ACL = /^\+acl($|\|(?!whoami$|cat$|genpass$))/i;

/** Categories such as @all include ACL, so each set of rights ends by taking it away. */
const WITHOUT_ACL = ["-acl", "+acl|whoami", "+acl|cat", "+acl|genpass"];

const wordsOf = (text: string): string[] => text.split(/[\s\0]+/).filter(Boolean);

/** The words of the user's own rights, and of each selector in parentheses. */
function split(text: string): { root: string[]; selectors: string[][]; unclosed: boolean } {
  const root: string[] = [];
  const selectors: string[][] = [];
  let open: string[] | undefined;
  for (const word of wordsOf(text)) {
    if (!open && !word.startsWith("(")) {
      // It would drop the selectors before it, which are sent apart from the rest.
      if (word.toLowerCase() === "clearselectors") selectors.length = 0;
      else root.push(word);
      continue;
    }
    open = [...(open ?? []), word];
    if (!word.endsWith(")")) continue;
    selectors.push(wordsOf(open.join(" ").slice(1, -1)));
    open = undefined;
  }
  return { root, selectors, unclosed: open !== undefined };
}

/** What davit refuses. The server judges the rest. */
export function ruleProblem(text: string): string | undefined {
  const { root, selectors, unclosed } = split(text);
  const words = [...root, ...selectors.flat()];
  if (unclosed) return "has a ( that is not closed";
  // A server parses these again with quotes in force. Valkey 9.1 then drops the rule, or crashes.
  const reparsed = [...root.filter((word) => /^[+-]/.test(word)), ...selectors.flat()];
  if (reparsed.some((word) => /["']/.test(word)))
    return "cannot have a quote in a command or inside parentheses; in a pattern, ? matches one";
  if (words.some((word) => ABOUT_PASSWORDS.test(word)))
    return "cannot set passwords or use on, off or reset: use passwordSecrets";
  return words.some((word) => GRANTS_ACL.test(word)) ? "cannot grant acl commands" : undefined;
}

/** The arguments for ACL SETUSER, in the order given. */
export function aclRules(text: string): string[] {
  const { root, selectors } = split(text);
  return [...root, ...WITHOUT_ACL, ...selectors.map((words) => `(${words.join(" ")} -acl)`)];
}
