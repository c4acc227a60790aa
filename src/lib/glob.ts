/** Tests one character. `"*"` stands for any text, also none. */
export type GlobStep = "*" | ((character: string) => boolean);

/** It cannot backtrack without bound: the latest star can cover whatever an earlier one could. */
export function matchesSteps(steps: readonly GlobStep[], text: string): boolean {
  let [step, at, star, starAt] = [0, 0, -1, 0];
  while (at < text.length) {
    const test = steps[step];
    if (test === "*") [star, starAt] = [step++, at];
    else if (test?.(text.charAt(at))) [step, at] = [step + 1, at + 1];
    else if (star >= 0) [step, at] = [star + 1, ++starAt];
    else return false;
  }
  return steps.slice(step).every((rest) => rest === "*");
}

/** In these patterns only `*` is special. */
export function matchesAny(patterns: readonly string[], text: string): boolean {
  const stepOf = (wanted: string): GlobStep => (wanted === "*" ? "*" : (it) => it === wanted);
  return patterns.some((pattern) => matchesSteps(pattern.split("").map(stepOf), text));
}
