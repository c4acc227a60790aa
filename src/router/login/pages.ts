// What davit itself answers on a workspace's host.

import type { Rejection } from "../decision/rejection.ts";

const REFRESH_SECONDS = 2;
const PRIVATE = "Cache-Control: no-store\r\nReferrer-Policy: no-referrer\r\n";
const HTML = `${PRIVATE}Content-Type: text/html; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\nContent-Security-Policy: default-src 'none'; style-src 'unsafe-inline'\r\n`;
const STYLE =
  ":root{color-scheme:light dark}body{font:16px/1.5 system-ui,sans-serif;max-width:36rem;margin:20vh auto;padding:0 1rem}h1{font-size:1.4rem}pre{padding:.75rem;background:#8882;white-space:pre-wrap}";

export interface Page {
  readonly title: string;
  readonly text: string;
  readonly command?: string;
  readonly link?: { readonly label: string; readonly path: string };
  /** Further header lines. */
  readonly lines?: string;
}

/** Also makes it ASCII, so that its length is its size. */
function escaped(text: string): string {
  return Bun.escapeHTML(text).replace(/[^ -~]/gu, (it) => `&#${it.codePointAt(0)};`);
}

export function page(status: number, { title, text, command, link, lines = "" }: Page): Rejection {
  const body = [
    `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">`,
    `<title>${escaped(title)}</title><style>${STYLE}</style>`,
    `<h1>${escaped(title)}</h1>`,
    `<p>${escaped(text)}</p>`,
    command && `<pre>${escaped(command)}</pre>`,
    link && `<p><a href="${escaped(link.path)}">${escaped(link.label)}</a></p>`,
  ];
  return {
    kind: "refuse",
    status,
    body: `${body.filter(Boolean).join("\n")}\n`,
    lines: HTML + lines,
  };
}

/** A browser loads it again by itself, and other clients are told when to. */
export function waitingPage(title: string, text: string): Rejection {
  const lines = `Refresh: ${REFRESH_SECONDS}\r\nRetry-After: ${REFRESH_SECONDS}\r\n`;
  return page(503, { title, text, lines });
}

/** `to` must be a URL, whose text holds no line break. */
export function redirect(to: URL, lines = ""): Rejection {
  return { kind: "refuse", status: 303, body: "", lines: `${PRIVATE}Location: ${to}\r\n${lines}` };
}
