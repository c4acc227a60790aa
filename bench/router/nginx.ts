// nginx as the server behind every proxy, and nginx and HAProxy as the gateway's peers.
import type { Servers } from "./servers.ts";

export const BODY = "hello from a sandbox";
export const LARGE_BYTES = 1 << 20;

/** nginx starts to close idle ones when a sixteenth is left. */
const MAX_CONNECTIONS = 19_800;

/** Each peer has one static route for each of its ports, and checks no key. */
export interface PeerRoutes {
  readonly plain: number;
  readonly tls: number;
  readonly tunnel: number;
  readonly origin: string;
  readonly echo: string;
  readonly certFile: string;
  readonly keyFile: string;
  /** The certificate and then the key. */
  readonly bothFile: string;
}

function program(name: string): string {
  return Bun.which(name) ?? `/usr/sbin/${name}`;
}

function nginxWith(servers: Servers, http: string): string[] {
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    .map((kind) => `${kind}_temp_path ${servers.directory}/${kind};`)
    .join(" ");
  const config = `daemon off; master_process off; pid ${servers.file("pid", "")};
    events { worker_connections ${MAX_CONNECTIONS}; }
    http { access_log off; keepalive_requests 100000000; ${temporary} ${http} }`;
  return [program("nginx"), "-e", "stderr", "-c", servers.file("conf", config)];
}

export function nginx(servers: Servers, ...addresses: string[]): string[] {
  const large = servers.file("bin", new Uint8Array(LARGE_BYTES));
  return nginxWith(
    servers,
    `server {
      ${addresses.map((address) => `listen ${address} backlog=1024;`).join(" ")}
      location / { return 200 "${BODY}"; }
      location = /large { sendfile on; alias ${large}; }
    }`,
  );
}

export function nginxProxy(servers: Servers, routes: PeerRoutes): string[] {
  return nginxWith(
    servers,
    `upstream origin { server ${routes.origin}; keepalive 512; keepalive_requests 100000000; }
    proxy_http_version 1.1; proxy_buffering off; proxy_read_timeout 1h;
    server {
      listen 127.0.0.1:${routes.plain} backlog=1024; listen 127.0.0.1:${routes.tls} ssl backlog=1024;
      ssl_protocols TLSv1.3; ssl_certificate ${routes.certFile}; ssl_certificate_key ${routes.keyFile};
      proxy_set_header Connection "";
      location / { proxy_pass http://origin; }
      location = /large { proxy_pass http://origin; proxy_buffer_size 256k; proxy_buffers 4 256k; }
    }
    server {
      listen 127.0.0.1:${routes.tunnel} backlog=1024;
      proxy_set_header Connection Upgrade; proxy_set_header Upgrade $http_upgrade; proxy_buffer_size 64k; proxy_buffers 4 64k;
      location / { proxy_pass http://${routes.echo}; }
    }`,
  );
}

export function haproxy(servers: Servers, routes: PeerRoutes): string[] {
  const config = `global
      nbthread 1
      maxconn ${MAX_CONNECTIONS / 2}
      tune.bufsize 65536
      no strict-limits
    defaults
      mode http
      http-reuse always
      timeout connect 5s
      timeout client 1h
      timeout server 1h
    listen web
      bind 127.0.0.1:${routes.plain}
      bind 127.0.0.1:${routes.tls} ssl crt ${routes.bothFile}
      server origin ${routes.origin}
    listen tunnel
      bind 127.0.0.1:${routes.tunnel}
      server echo ${routes.echo}
`;
  return [program("haproxy"), "-db", "-f", servers.file("cfg", config)];
}
