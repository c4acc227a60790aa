// Runs parsed templates. The work is counted, not timed, so the outcome never depends on load.
import { BadInput } from "../../errors.ts";
import type { Fields } from "../../objects.ts";
import { isFields } from "../../objects.ts";
import { checkLength, FUNCTIONS, isTruthy, textOf } from "./functions.ts";
import type { Action, TemplateNode, TemplateTerm } from "./parse.ts";

const MAX_STEPS = 50_000;
const CHARACTERS_PER_STEP = 64;

/** Innermost last. `.` is kept as a variable too. */
type Scope = { name: string; value: unknown }[];

/** All that one renderer runs shares one budget. */
export class Renderer {
  readonly #data: Fields;
  #steps = 0;

  constructor(data: Fields) {
    this.#data = data;
  }

  render(nodes: readonly TemplateNode[]): string {
    return this.#block(
      nodes,
      [".", "$"].map((name) => ({ name, value: this.#data })),
    );
  }

  #block(nodes: readonly TemplateNode[], outer: Scope): string {
    const scope = [...outer];
    this.#spend(1);
    let text = "";
    for (const node of nodes) {
      text += this.#node(node, scope);
      checkLength(text.length);
    }
    return text;
  }

  #node(node: TemplateNode, scope: Scope): string {
    if (node.type === "text") return this.#paid(node.text);
    const { action } = node;
    const value = this.#evaluate(action.value, scope);
    if (node.type === "print") {
      bind(action, [value], scope);
      return action.names.length > 0 ? "" : textOf(value);
    }
    const enter = (body: TemplateNode[], values: unknown[], movesDot: boolean): string => {
      const inner = movesDot ? [...scope, { name: ".", value: values.at(-1) }] : [...scope];
      bind(action, values, inner);
      return this.#block(body, inner);
    };
    if (!isTruthy(value)) return enter(node.otherwise, [value], false);
    if (node.type !== "range") return enter(node.body, [value], node.type === "with");
    if (!isFields(value)) throw new BadInput("range needs a map, such as .Labels");
    return Object.keys(value)
      .sort()
      .map((key) => enter(node.body, [key, value[key]], true))
      .join("");
  }

  #evaluate(term: TemplateTerm, scope: Scope): unknown {
    if (term.type === "literal") return this.#paid(term.value);
    if (term.type === "call") {
      const args = term.args.map((arg) => this.#evaluate(arg, scope));
      try {
        return this.#paid(FUNCTIONS[term.name]?.(args));
      } catch (error) {
        throw error instanceof BadInput ? new BadInput(`${term.name} ${error.message}`) : error;
      }
    }
    const start =
      term.type === "group" ? this.#evaluate(term.pipeline, scope) : find(scope, term.name).value;
    return this.#paid(term.fields.reduce((value, field) => this.#field(value, field), start));
  }

  #field(value: unknown, field: string): unknown {
    if (isFields(value) && Object.hasOwn(value, field)) return value[field];
    if (isFields(value) && value !== this.#data) return undefined;
    throw new BadInput(`.${field} is unknown; there are .${Object.keys(this.#data).join(", .")}`);
  }

  #paid<T>(value: T): T {
    const entries = isFields(value) ? Object.keys(value).length : 0;
    this.#spend(1 + entries + textOf(value).length / CHARACTERS_PER_STEP);
    return value;
  }

  #spend(steps: number): void {
    this.#steps += steps;
    if (this.#steps > MAX_STEPS)
      throw new BadInput(`takes more than the limit of ${MAX_STEPS} steps`);
  }
}

function find(scope: Scope, name: string): Scope[number] {
  const variable = scope.findLast((candidate) => candidate.name === name);
  if (!variable) throw new BadInput(`${name} is not declared`);
  return variable;
}

/** With fewer names than values, the last values are taken, as `range $value :=` needs. */
function bind({ names, declares }: Action, values: unknown[], scope: Scope): void {
  for (const [i, name] of names.entries()) {
    const value = values.at(i - names.length);
    if (declares) scope.push({ name, value });
    else find(scope, name).value = value;
  }
}
