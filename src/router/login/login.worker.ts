// The router thread for workspaces. It shares the gateway's code with sandboxes, and nothing else.

import { listenOn } from "../../lib/address.ts";
import { serveGateway } from "../gateway/server.ts";
import { socketFaults } from "../socket-faults.ts";
import { CallChannel } from "../threads/call-channel.ts";
import { LoginDispatcher } from "./dispatcher.ts";
import type { LoginMainCalls, LoginThreadCalls } from "./protocol.ts";

declare const self: Worker;

const DRAIN_MS = 10_000;

let dispatcher: LoginDispatcher;
let gateway: ReturnType<typeof serveGateway>;

const main: LoginMainCalls = {
  redeem: (...args) => channel.call("redeem", ...args),
  wake: (...args) => void channel.call("wake", ...args),
  log: (...args) => void channel.call("log", ...args),
};

const channel: CallChannel<LoginMainCalls, LoginThreadCalls> = new CallChannel<
  LoginMainCalls,
  LoginThreadCalls
>((envelope) => self.postMessage(envelope), {
  start(settings, update) {
    dispatcher = new LoginDispatcher(settings, main, {
      closePod: (uid) => gateway.closePod(uid),
      markOpenStreams: () => gateway.markOpenStreams(),
    });
    dispatcher.apply(update);
    const { listen } = settings;
    gateway = listenOn("workspaces", listen, () => serveGateway(listen, false, dispatcher));
    return gateway.port;
  },
  apply: (update) => dispatcher.apply(update),
  drain: () => gateway.drain(Date.now() + DRAIN_MS),
});
self.onmessage = ({ data }) => channel.receive(data);
socketFaults.onReport = (fault) =>
  main.log("error", fault, "an exception in the router closed a connection");
