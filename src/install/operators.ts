// All that the objects of an install may do with a value. `davit manifests` works each one out,
// and the chart writes it as a template expression, so the two cannot differ.

export interface Operators {
  /** A later map's key replaces an earlier one's. */
  merge(...maps: object[]): object;
  concat<T>(...lists: readonly (readonly T[])[]): T[];
  /** As in Helm, 0, false and an empty text, list or map are not set. */
  ifSet<T>(value: unknown, then: T, otherwise: T): T;
  equals(a: string, b: string): boolean;
}

export const OPERATORS: Operators = {
  merge: (...maps) => Object.assign({}, ...maps),
  concat: (...lists) => lists.flat(),
  ifSet(value, then, otherwise) {
    const isSet = value && typeof value === "object" ? Object.keys(value).length > 0 : value;
    return isSet ? then : otherwise;
  },
  equals: (a, b) => a === b,
};
