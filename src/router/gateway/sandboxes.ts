// Leads the gateway's requests to sandboxes.

import type { Forward, Wait } from "../decision/decide.ts";
import { notRunning, PORT_NOT_OPEN, type Rejection, rejection } from "../decision/rejection.ts";
import { GATEWAY } from "../request-counts.ts";
import type { Router } from "../router.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { requestText } from "./heads.ts";
import type { Loss } from "./upstream.ts";

export function sandboxDispatcher(router: Router): Dispatcher<Forward, Wait> {
  return {
    route: (head) => router.route(head, GATEWAY, Date.now()),
    wait: (head, wait, answer) => router.wait(head, GATEWAY, wait, answer),
    requestText,
    refusalFor,
  };
}

function refusalFor(loss: Loss, { target }: Forward): Rejection {
  if (loss === "stopped") return notRunning(target);
  if (loss === "refused") return rejection(502, PORT_NOT_OPEN, target);
  const what = loss === "closed" ? "closed the connection with no answer" : "sent invalid HTTP";
  return rejection(502, `The program in the sandbox ${what}`, target);
}
