/** A Bun socket's descriptor, which its types leave out. -1 while there is none. */
export function descriptorOf(socket: object | undefined): number {
  return (socket as { fd?: number } | undefined)?.fd ?? -1;
}
