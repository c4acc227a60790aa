// Debian's Chromium, which can resolve no name but the test Gateway's.
import { chromium } from "playwright-core";

export function launchBrowser() {
  const executablePath = Bun.which("chromium");
  if (!executablePath) throw new Error("chromium is missing: run scripts/toolchain.sh chromium");
  return chromium.launch({
    executablePath,
    args: [
      "--host-resolver-rules=MAP *.ws.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
      "--no-proxy-server",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--disable-quic",
      "--disable-gpu",
    ],
  });
}
