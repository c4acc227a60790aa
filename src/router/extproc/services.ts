// The three services on the ExtProc port: the external processor, the access log and gRPC health.

import type { Decision, Wait } from "../decision/decide.ts";
import type { RequestHead } from "../decision/request-head.ts";
import { EXT_PROC } from "../request-counts.ts";
import { markActive, type Router, WAKE_TIMEOUT_SECONDS } from "../router.ts";
import { sandboxesInUse } from "./access-log.ts";
import { type GrpcConnection, type GrpcService, GrpcStatus, replies } from "./grpc-connection.ts";
import { ProcessingRequest, REQUEST_HEADERS } from "./processing-request.ts";
import { writeContinue, writeDecision, writeLongerTimeout } from "./processing-response.ts";
import { MalformedMessage, type Reader, tagOf, VARINT, writeVarint } from "./protobuf.ts";

const PROCESSOR = "envoy.service.ext_proc.v3.ExternalProcessor";
export const PATHS = [
  `/${PROCESSOR}/Process`,
  "/envoy.service.accesslog.v3.AccessLogService/StreamAccessLogs",
  "/grpc.health.v1.Health/Check",
];
const PROCESS = 0;
const ACCESS_LOG = 1;

const SERVING = 1;
const NOT_SERVING = 2;
const MAX_HELD_MESSAGES = 1024;

const request = new ProcessingRequest();

/** A stream whose verdict is not in yet. What follows on it must be answered after that. */
interface Held {
  readonly kinds: number[];
  ended: boolean;
}

export class GrpcServices implements GrpcService {
  readonly #connection: GrpcConnection;
  readonly #router: Router;
  readonly #held = new Map<number, Held>();

  constructor(connection: GrpcConnection, router: Router) {
    this.#connection = connection;
    this.#router = router;
  }

  get isWaiting(): boolean {
    return this.#held.size > 0;
  }

  onMessage(stream: number, method: number, message: Reader, end: number, now: number): void {
    try {
      if (method === PROCESS) this.#process(stream, message, end, now);
      else if (method === ACCESS_LOG) this.#noteOpenRequests(message, end, now);
      else this.#checkHealth(stream, message, end, now);
    } catch (error) {
      if (!(error instanceof MalformedMessage)) throw error;
      this.#connection.fail(stream, GrpcStatus.invalidArgument, `malformed: ${error.message}`);
    }
  }

  onEnd(stream: number, hadMessages: boolean): void {
    const held = this.#held.size > 0 ? this.#held.get(stream) : undefined;
    if (held) held.ended = true;
    else if (hadMessages) this.#connection.finish(stream);
    // Envoy takes a clean end with no reply as leave to go on.
    else this.#connection.fail(stream, GrpcStatus.aborted, "the stream ended with no message");
  }

  #process(stream: number, message: Reader, end: number, now: number): void {
    request.read(message, end);
    if (request.observeOnly) return;
    const held = this.#held.size > 0 ? this.#held.get(stream) : undefined;
    if (held) {
      if (request.kind === REQUEST_HEADERS || held.kinds.length >= MAX_HELD_MESSAGES) {
        throw new MalformedMessage("the request's headers have not been answered yet");
      }
      held.kinds.push(request.kind);
    } else if (request.kind !== REQUEST_HEADERS) {
      this.#letPass(stream, request.kind);
    } else {
      const verdict = this.#router.route(request.head, EXT_PROC, now);
      if (verdict.kind !== "wait")
        this.#answer(stream, verdict, request.head, request.hasProtocolConfig);
      else this.#hold(stream, verdict, request.head.copy(), request.hasProtocolConfig);
    }
  }

  /**
   * Nothing after the request's headers matters to us. Envoy goes on alone once the stream has
   * ended, and a long request then survives this process. Other clients end the stream themselves.
   */
  #answer(stream: number, verdict: Decision, head: RequestHead, isEnvoy: boolean): void {
    const end = writeDecision(replies, this.#connection.replyStart(), verdict, head);
    const isLast = isEnvoy || verdict.kind === "refuse";
    this.#connection.reply(stream, end, isLast ? GrpcStatus.ok : GrpcStatus.open);
  }

  #letPass(stream: number, kind: number): void {
    const end = writeContinue(replies, this.#connection.replyStart(), kind);
    this.#connection.reply(stream, end, GrpcStatus.open);
  }

  #hold(stream: number, wait: Wait, head: RequestHead, isEnvoy: boolean): void {
    const held: Held = { kinds: [], ended: false };
    this.#held.set(stream, held);
    if (wait.wakes && isEnvoy) {
      const end = writeLongerTimeout(replies, this.#connection.replyStart(), WAKE_TIMEOUT_SECONDS);
      this.#connection.reply(stream, end, GrpcStatus.open);
    }
    this.#router.wait(head, EXT_PROC, wait, (verdict) => {
      this.#held.delete(stream);
      this.#answer(stream, verdict, head, isEnvoy);
      for (const kind of held.kinds) this.#letPass(stream, kind);
      if (held.ended) this.#connection.finish(stream);
      this.#connection.flush();
    });
  }

  #noteOpenRequests(message: Reader, end: number, now: number): void {
    for (const id of sandboxesInUse(message, end)) {
      const sandbox = this.#router.table.find(id);
      if (sandbox) markActive(sandbox, now);
    }
  }

  #checkHealth(stream: number, message: Reader, end: number, now: number): void {
    const nameEnd = message.enter(tagOf(1), end);
    const name = nameEnd < 0 ? "" : message.bytes.toString("latin1", message.at, nameEnd);
    if (name !== "" && name !== PROCESSOR) {
      this.#connection.fail(stream, GrpcStatus.notFound, "unknown service");
      return;
    }
    const at = writeVarint(replies, this.#connection.replyStart(), tagOf(1, VARINT));
    const health = now > this.#router.freshUntil ? NOT_SERVING : SERVING;
    this.#connection.reply(stream, writeVarint(replies, at, health), GrpcStatus.ok);
  }
}
