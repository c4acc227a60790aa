// The server behind every proxy.
import type { Servers } from "./servers.ts";

export const BODY = "hello from a sandbox";

export function nginx(servers: Servers, address: string): string[] {
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    .map((kind) => `${kind}_temp_path ${servers.directory}/${kind};`)
    .join(" ");
  const config = `daemon off; master_process off; pid ${servers.directory}/nginx.pid;
    events { worker_connections 4096; }
    http {
      access_log off; keepalive_requests 100000000; ${temporary}
      server { listen ${address} backlog=1024; return 200 "${BODY}"; }
    }`;
  const program = Bun.which("nginx") ?? "/usr/sbin/nginx";
  return [program, "-e", "stderr", "-c", servers.file("conf", config)];
}
