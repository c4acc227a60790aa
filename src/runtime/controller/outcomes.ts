// How a step of a reconcile says that it cannot go on.

import { isRefusal } from "../../kube/transport.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Health } from "./conditions.ts";
import { stalled } from "./conditions.ts";

/** What a step gives when being unable to is an ordinary result, and no fault. */
export type Checked<T> =
  | { readonly value: T; readonly problem?: undefined }
  | { readonly value?: undefined; readonly problem: Health };

/** Ends a reconcile from deep inside when only the user can get it further. It reports Stalled. */
export class Stall extends Error {
  constructor(
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

/** The problem to report, if trying again will not help until somebody acts. */
export function stallOf(error: unknown, what = "a request"): Health | undefined {
  if (error instanceof Stall) return stalled(error.reason, error.message);
  if (!isRefusal(error)) return undefined;
  return stalled("Refused", `The API server refused ${what}: ${messageOf(error)}`);
}

/** Turns a `Stall`, or a refusal by the API server, into a problem. Other faults are thrown. */
export async function attempt<T>(work: () => Promise<T>, what?: string): Promise<Checked<T>> {
  try {
    return { value: await work() };
  } catch (error) {
    const problem = stallOf(error, what);
    if (problem) return { problem };
    throw error;
  }
}

/** Like `attempt`, for work that has no result. */
export async function problemOf(work: () => Promise<unknown>): Promise<Health | undefined> {
  return (await attempt(work)).problem;
}
