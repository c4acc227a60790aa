// An Envoy bootstrap config that routes into sandboxes through our ExtProc.

import { isIP } from "node:net";
import { PORT_NOT_OPEN, rejection } from "./decision/rejection.ts";
import { ROUTED_ID_HEADER, TLS_HEADER } from "./decision/request-head.ts";
import { WAKE_TIMEOUT_SECONDS } from "./router.ts";
import { CONFINING_LUA } from "./shared-origin.ts";

interface Address {
  readonly host: string;
  readonly port: number;
}

export interface EnvoyOptions {
  readonly listen: Address & {
    readonly tls?: { certFile: string; keyFile: string };
    /** How many balancers in front are believed about a client's address and protocol. */
    readonly trustedHops?: number;
  };
  readonly extProc: Address & { readonly tls?: { caFile?: string; serverName?: string } };
  /** Opens Envoy's admin interface, on loopback only. */
  readonly adminPort?: number;
}

const SYSTEM_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt";
const EXT_PROC_CLUSTER = "davit";
const SANDBOX_CLUSTER = "sandboxes";
const TLS_SANDBOX_CLUSTER = "sandboxes-tls";
const LUA = "filters.http.lua";
const NO_TIMEOUT = "0s";
/** Envoy's default of 1,024 is soon filled by long commands. */
const MAX_AT_ONCE = 1_000_000;
/** Without it, Envoy buffers 1 MiB for each slow reader. */
const BUFFER_BYTES = 256 << 10;

const circuit_breakers = {
  thresholds: [
    { max_connections: MAX_AT_ONCE, max_pending_requests: MAX_AT_ONCE, max_requests: MAX_AT_ONCE },
  ],
};
const grpc_service = { envoy_grpc: { cluster_name: EXT_PROC_CLUSTER } };

export function envoyConfig({ listen, extProc, adminPort }: EnvoyOptions): object {
  return {
    node: { id: "davit-envoy", cluster: "davit-envoy" },
    ...(adminPort && { admin: { address: socketAddress({ host: "127.0.0.1", port: adminPort }) } }),
    static_resources: {
      listeners: [listener(listen)],
      clusters: [extProcCluster(extProc), sandboxCluster(), tlsSandboxCluster()],
    },
  };
}

function listener(listen: EnvoyOptions["listen"]) {
  const tls = listen.tls && {
    common_tls_context: {
      alpn_protocols: ["h2", "http/1.1"],
      tls_certificates: [
        {
          certificate_chain: { filename: listen.tls.certFile },
          private_key: { filename: listen.tls.keyFile },
        },
      ],
    },
  };
  return {
    name: "sandboxes",
    address: {
      socket_address: {
        ...socketAddress(listen).socket_address,
        ipv4_compat: listen.host === "::",
      },
    },
    per_connection_buffer_limit_bytes: BUFFER_BYTES,
    filter_chains: [
      { filters: [connectionManager(listen)], ...(tls && tlsSocket("DownstreamTlsContext", tls)) },
    ],
  };
}

function connectionManager({ trustedHops = 0 }: EnvoyOptions["listen"]) {
  return extension("filters.network.http_connection_manager", "HttpConnectionManager", {
    stat_prefix: "sandboxes",
    // Makes Envoy treat clients as external, and drop their x-envoy-* instructions.
    use_remote_address: true,
    xff_num_trusted_hops: trustedHops,
    // Java's clients offer these with plain requests, which Envoy would refuse with 403.
    http_protocol_options: { ignore_http_11_upgrade: [{ prefix: "TLS/" }, { exact: "h2c" }] },
    stream_idle_timeout: NO_TIMEOUT,
    request_headers_timeout: "30s",
    // Above our own limit on a path, whose refusal names it.
    max_request_headers_kb: 96,
    upgrade_configs: [{ upgrade_type: "websocket" }],
    route_config: {
      virtual_hosts: [{ name: "sandboxes", domains: ["*"], routes: routes() }],
    },
    http_filters: [
      extension("filters.http.ext_proc", "ExternalProcessor", {
        grpc_service,
        failure_mode_allow: false,
        message_timeout: "10s",
        max_message_timeout: `${WAKE_TIMEOUT_SECONDS}s`,
        processing_mode: { request_header_mode: "SEND", response_header_mode: "SKIP" },
        // Were our destination header dropped in silence, the client's own would stand.
        mutation_rules: { allow_envoy: true, allow_all_routing: true, disallow_is_error: true },
      }),
      {
        ...extension(LUA, "Lua", { default_source_code: { inline_string: CONFINING_LUA } }),
        disabled: true,
      },
      extension("filters.http.router", "Router", { suppress_envoy_headers: true }),
    ],
    local_reply_config: { mappers: [portNotOpenReply()] },
    access_log_options: { access_log_flush_interval: "1s" },
    access_log: [openRequestsLog()],
  });
}

/** Only a request that may be in the path form pays for the Lua filter. */
function routes() {
  const withLua = { typed_per_filter_config: { [`envoy.${LUA}`]: typed(LUA, "LuaPerRoute", {}) } };
  const under = (prefix: string) => [
    {
      match: { prefix, headers: [{ name: TLS_HEADER, present_match: true }] },
      route: { cluster: TLS_SANDBOX_CLUSTER, timeout: NO_TIMEOUT },
    },
    { match: { prefix }, route: { cluster: SANDBOX_CLUSTER, timeout: NO_TIMEOUT } },
  ];
  return [...under("/sandboxes/").map((route) => ({ ...route, ...withLua })), ...under("/")];
}

function portNotOpenReply() {
  const { status, body } = rejection(502, PORT_NOT_OPEN);
  return {
    filter: { response_flag_filter: { flags: ["UF"] } },
    status_code: status,
    body_format_override: {
      content_type: "application/json",
      text_format_source: { inline_string: body },
    },
  };
}

/** ExtProc sees only a request's start. This tells it, every second, which are still open. */
function openRequestsLog() {
  return {
    filter: { log_type_filter: { types: ["DownstreamPeriodic"] } },
    ...extension("access_loggers.grpc", "HttpGrpcAccessLogConfig", {
      common_config: {
        log_name: "open-requests",
        transport_api_version: "V3",
        buffer_flush_interval: "0.25s",
        grpc_service,
      },
      additional_request_headers_to_log: [ROUTED_ID_HEADER],
    }),
    name: "envoy.access_loggers.http_grpc",
  };
}

function extProcCluster(extProc: EnvoyOptions["extProc"]) {
  const { host, tls } = extProc;
  return {
    name: EXT_PROC_CLUSTER,
    ...(isIP(host)
      ? { type: "STATIC" }
      : { type: "STRICT_DNS", dns_lookup_family: "V4_PREFERRED", dns_refresh_rate: "1s" }),
    connect_timeout: "2s",
    circuit_breakers,
    ...httpOptions({ explicit_http_config: { http2_protocol_options: {} } }),
    load_assignment: {
      cluster_name: EXT_PROC_CLUSTER,
      endpoints: [{ lb_endpoints: [{ endpoint: { address: socketAddress(extProc) } }] }],
    },
    ...(tls && verifiedTls(tls.serverName ?? host, tls.caFile ?? SYSTEM_AUTHORITIES)),
  };
}

function verifiedTls(name: string, caFile: string) {
  return tlsSocket("UpstreamTlsContext", {
    ...(!isIP(name) && { sni: name }),
    common_tls_context: {
      alpn_protocols: ["h2"],
      tls_params: { tls_maximum_protocol_version: "TLSv1_3" },
      validation_context: {
        trusted_ca: { filename: caFile },
        match_typed_subject_alt_names: [
          { san_type: isIP(name) ? "IP_ADDRESS" : "DNS", matcher: { exact: name } },
        ],
      },
    },
  });
}

function sandboxCluster() {
  return {
    name: SANDBOX_CLUSTER,
    type: "ORIGINAL_DST",
    lb_policy: "CLUSTER_PROVIDED",
    original_dst_lb_config: { use_http_header: true },
    connect_timeout: "5s",
    // Nothing else ends a quiet stream to a node that is lost.
    upstream_connection_options: {
      tcp_keepalive: { keepalive_time: 20, keepalive_interval: 5, keepalive_probes: 4 },
    },
    per_connection_buffer_limit_bytes: BUFFER_BYTES,
    circuit_breakers,
    // Envoy pools by address, and Pod IPs are reused, so idle connections must not last.
    ...httpOptions({
      common_http_protocol_options: { idle_timeout: "4s" },
      explicit_http_config: { http_protocol_options: {} },
    }),
  };
}

/** A sandbox's certificate is its own to make, so there is nothing to check it against. */
function tlsSandboxCluster() {
  const tls = { common_tls_context: { tls_params: { tls_maximum_protocol_version: "TLSv1_3" } } };
  return {
    ...sandboxCluster(),
    name: TLS_SANDBOX_CLUSTER,
    ...tlsSocket("UpstreamTlsContext", tls),
  };
}

function socketAddress({ host, port }: Address) {
  return { socket_address: { address: host, port_value: port } };
}

function typed(path: string, type: string, config: object) {
  return { "@type": `type.googleapis.com/envoy.extensions.${path}.v3.${type}`, ...config };
}

function extension(path: string, type: string, config: object) {
  return { name: `envoy.${path}`, typed_config: typed(path, type, config) };
}

function tlsSocket(type: string, config: object) {
  return { transport_socket: extension("transport_sockets.tls", type, config) };
}

function httpOptions(options: object) {
  const name = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
  const value = typed("upstreams.http", "HttpProtocolOptions", options);
  return { typed_extension_protocol_options: { [name]: value } };
}
