import { FitAddon } from "@xterm/addon-fit";
import { Terminal as XTerm } from "@xterm/xterm";
import { useEffect, useRef } from "preact/hooks";
import { token } from "./api.ts";

export function Terminal({ path }: { path: string }) {
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const element = box.current as HTMLDivElement;
    const terminal = new XTerm({ fontSize: 13, theme: { background: "#11161d" } });
    const fit = new FitAddon();
    terminal.loadAddon(fit);
    terminal.open(element);
    // The shell needs Tab, so Shift-Tab is the keyboard's way out.
    terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => !(key === "Tab" && shiftKey));

    const socket = new WebSocket(`ws://${location.host}/api${path}`, token);
    const tell = (message: object): void => {
      if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
    };
    const resize = (): void => {
      fit.fit();
      tell({ op: "resize", cols: terminal.cols, rows: terminal.rows });
    };
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      tell({ op: "start" });
      resize();
      terminal.focus();
    };
    // Each message starts with a byte that names its stream.
    socket.onmessage = ({ data }) => terminal.write(new Uint8Array(data, 1));
    socket.onclose = ({ reason }) => terminal.writeln(`\r\n[${reason || "disconnected"}]`);
    terminal.onData((data) => tell({ op: "stdin", data }));
    const observer = new ResizeObserver(resize);
    observer.observe(element);
    return () => {
      observer.disconnect();
      socket.onclose = null;
      socket.close();
      terminal.dispose();
    };
  }, [path]);
  return (
    <>
      <div ref={box} class="shell" />
      <p class="muted">Shift-Tab leaves the terminal.</p>
    </>
  );
}
