// Where in a compose file a value stands, and what there is to say about it.
import { FileError } from "../../lib/errors.ts";
import type { Problem } from "../../lib/validation.ts";

export class Findings {
  /** What cannot be honoured. With one, nothing is applied. */
  readonly refusals = new Set<string>();
  /** What works otherwise than under Docker. */
  readonly notes = new Set<string>();

  error(): FileError {
    return new FileError(inLineOrder(this.refusals));
  }
}

export function inLineOrder(lines: Iterable<string>): string[] {
  return [...lines].sort(new Intl.Collator("en", { numeric: true }).compare);
}

export interface Origin {
  /** What relative paths start from. */
  readonly folder: string;
  readonly findings: Findings;
  /** The variables that each value was made from, by its path as JSON. */
  readonly variables: Map<string, string[]>;
  describe(problem: Problem): string;
}

export class Place {
  constructor(
    readonly origin: Origin,
    readonly path: readonly PropertyKey[] = [],
  ) {}

  /** Those that went into the value here, or into any value below it. */
  get variables(): readonly string[] {
    return this.origin.variables.get(JSON.stringify(this.path)) ?? [];
  }

  at(...steps: PropertyKey[]): Place {
    return new Place(this.origin, [...this.path, ...steps]);
  }

  noteVariable(name: string): void {
    for (let length = 0; length <= this.path.length; length++) {
      const key = JSON.stringify(this.path.slice(0, length));
      this.origin.variables.set(key, [...new Set(this.origin.variables.get(key)).add(name)]);
    }
  }

  refuse(message: string): undefined {
    this.origin.findings.refusals.add(this.origin.describe({ path: this.path, message }));
  }

  note(message: string): undefined {
    this.origin.findings.notes.add(this.origin.describe({ path: this.path, message }));
  }
}
