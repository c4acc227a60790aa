import { z } from "zod";
import { json } from "../../../http/app.ts";

const refusal = json(z.object({ error: z.string(), errorCode: z.string() }), "A refusal");

/** A route's `responses`: its successes, and the one form of all its errors. */
export function replies<const Successes extends object>(successes: Successes) {
  return { ...successes, default: refusal };
}
