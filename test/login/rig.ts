import { Pods } from "../../src/kube/builtin.ts";
import { WorkspaceDeployments } from "../../src/workspace/kinds.ts";
import { kube, untilHealth } from "../support/cluster.ts";
import { literal, volume } from "../support/workloads.ts";

export const until = (ref, health?) => untilHealth(WorkspaceDeployments, ref, health);
export const user = (name: string) => ({ kind: "User", name });
/** A Pod that has ended stays listed for a moment. */
export const podsOf = async (name: string) =>
  (await kube.list(Pods, { namespace: `ws-${name}` }))
    .filter(({ status }) => !["Succeeded", "Failed"].includes(status.phase))
    .map(({ metadata }) => metadata.uid);

/** One request to a connection. A WebSocket gets the message "hi", and then stays open. */
const SERVE = String.raw`
head=$(while read -r line && [ "$line" != "$(printf '\r')" ]; do echo "$line"; done | tr -d '\r')
key=$(echo "$head" | grep -i '^sec-websocket-key:' | cut -d' ' -f2)
if [ -n "$key" ]; then
  accept=$(printf '%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11' "$key" | sha1sum | cut -c1-40 | xxd -r -p | base64)
  printf 'HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n'
  printf 'Sec-WebSocket-Accept: %s\r\n\r\n\201\002hi' "$accept"
  exec head -c 1 >/dev/null
fi
printf 'HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nSet-Cookie: theme=dark\r\nConnection: close\r\n\r\n'
echo "<link rel=icon href=data:,><h1>Start $(wc -l </home/starts)</h1><pre>$head</pre>"
`;

/** Its page counts the starts that its volume remembers, and shows the request that it got. */
export const APP = {
  command: [
    "sh",
    "-c",
    "echo >>/home/starts; trap exit TERM; busybox nc -ll -p 8080 -e sh /serve.sh & wait",
  ],
  files: { "/serve.sh": literal(SERVE) },
  ports: { http: { port: 8080 } },
  persistence: volume("home", "/home", "delete-on-destroy"),
};
