// The pieces that every view is made of.

import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Health } from "../views.ts";
import { hrefOf, useQueryState } from "./address.ts";
import type { Live, Refusal } from "./api.ts";

const SHOWN_ROWS = 50;

const TONES: Record<string, Health["state"]> = {
  Running: "ready",
  Ready: "ready",
  ready: "ready",
  primary: "ready",
  Starting: "reconciling",
  Waiting: "reconciling",
  Stopping: "reconciling",
  building: "reconciling",
  Failed: "stalled",
  NodeLost: "stalled",
  error: "stalled",
  unknown: "stalled",
};

export function toneOf(word: string): Health["state"] {
  return TONES[word] ?? "resting";
}

export function Badge({ word, tone = toneOf(word) }: { word: string; tone?: Health["state"] }) {
  return <span class={`badge ${tone}`}>{word}</span>;
}

export function HealthBadge({ health }: { health: Health }) {
  return <Badge word={health.reason} tone={health.state} />;
}

export function Notice({ error }: { error: Refusal }) {
  const titles: Record<number, string> = {
    0: "Disconnected",
    401: "Locked",
    403: "Forbidden",
    404: "Not found",
  };
  return (
    <p class="notice" role="alert">
      <strong>{titles[error.status] ?? "Unavailable"}.</strong> {error.message}
    </p>
  );
}

export function Loaded<T>({
  live,
  children,
}: {
  live: Live<T>;
  children: (data: T) => ComponentChildren;
}) {
  const { data, error } = live;
  return (
    <>
      {error && <Notice error={error} />}
      {data !== undefined && <div class={error && "stale"}>{children(data)}</div>}
      {data === undefined && !error && (
        <p class="empty" role="status">
          Loading…
        </p>
      )}
    </>
  );
}

export type Columns<T> = Record<string, (row: T) => ComponentChildren>;

export function Table<T>({
  rows,
  columns,
  empty,
}: {
  rows: readonly T[];
  columns: Columns<T>;
  empty: string;
}) {
  const [limit, setLimit] = useState(SHOWN_ROWS);
  if (rows.length === 0) return <p class="empty">{empty}</p>;
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {Object.keys(columns).map((title) => (
              <th key={title}>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, limit).map((row, i) => (
            <tr key={i}>
              {Object.entries(columns).map(([title, cell]) => (
                <td key={title} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <button type="button" class="more" onClick={() => setLimit(limit * 4)}>
          Show more of {rows.length.toLocaleString()}
        </button>
      )}
    </div>
  );
}

/** A row is shown if its text has every word. */
export function Searchable<T>(props: {
  rows: readonly T[];
  columns: Columns<T>;
  empty: string;
  textOf(row: T): string;
}) {
  const { rows, columns, empty, textOf } = props;
  const [search, setSearch] = useQueryState("q");
  const texts = useMemo(() => rows.map((row) => textOf(row).toLowerCase()), [rows, textOf]);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const found =
    words.length > 0
      ? rows.filter((_, i) => words.every((word) => texts[i]?.includes(word)))
      : rows;
  return (
    <>
      <input
        type="search"
        aria-label="Search"
        placeholder="Search by id, pool, key, status or metadata"
        value={search}
        onInput={({ currentTarget }) => setSearch(currentTarget.value)}
      />
      <Table rows={found} columns={columns} empty={rows.length > 0 ? "Nothing matches." : empty} />
    </>
  );
}

export function Tabs({
  label,
  base,
  titles,
  current,
}: {
  label: string;
  base: string[];
  titles: Record<string, string>;
  current: string;
}) {
  return (
    <nav class="tabs" aria-label={label}>
      {Object.entries(titles).map(([name, title]) => (
        <a key={name} href={hrefOf(...base, name)} aria-current={name === current && "page"}>
          {title}
        </a>
      ))}
    </nav>
  );
}

/** With `loses`, it asks first. What `run` resolves with is shown beside it. */
export function Action({
  title,
  loses,
  run,
}: {
  title: string;
  loses?: string;
  run(): Promise<unknown>;
}) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ isBusy, outcome }, setState] = useState({ isBusy: false, outcome: "" });
  const go = async (): Promise<void> => {
    dialog.current?.close();
    setState({ isBusy: true, outcome: "" });
    const result = await run().catch((error: Error) => error.message);
    setState({ isBusy: false, outcome: typeof result === "string" ? result : "" });
  };
  return (
    <>
      <button
        type="button"
        aria-busy={isBusy}
        onClick={() => !isBusy && (loses ? dialog.current?.showModal() : go())}
      >
        {title}
      </button>
      {outcome && <output>{outcome}</output>}
      {loses && (
        <dialog ref={dialog} aria-label={`${title}?`}>
          <h2>{title}?</h2>
          <p>{loses}</p>
          <div class="actions">
            <button type="button" onClick={() => dialog.current?.close()}>
              Cancel
            </button>
            <button type="button" class="danger" onClick={go}>
              {title}
            </button>
          </div>
        </dialog>
      )}
    </>
  );
}

/** It follows the end, unless the reader has scrolled away from it. */
export function Log({ lines }: { lines: readonly string[] }) {
  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [lines]);
  if (lines.length === 0) return <p class="empty">Nothing has been logged.</p>;
  const onScroll = ({ currentTarget: it }: { currentTarget: HTMLPreElement }): void => {
    isAtEnd.current = it.scrollTop + it.clientHeight >= it.scrollHeight - 8;
  };
  return (
    <pre ref={box} class="log" onScroll={onScroll}>
      {lines.join("\n")}
    </pre>
  );
}

export interface Bar {
  readonly label: string;
  readonly value: number;
}

export function Bars(props: {
  title: string;
  bars: readonly Bar[];
  max?: number;
  format(value: number): string;
}) {
  const { title, bars, format } = props;
  const max = props.max ?? Math.max(...bars.map(({ value }) => value), 0);
  return (
    <figure class="card">
      <figcaption>
        {title} <span class="muted">0 to {format(max)}</span>
      </figcaption>
      <svg
        role="img"
        aria-label={title}
        viewBox={`0 0 ${bars.length} 100`}
        preserveAspectRatio="none"
      >
        {bars.map(({ label, value }, i) => {
          const height = Math.max(1, (100 * value) / (max || 1));
          return (
            <rect
              key={label}
              x={i + 0.1}
              width={0.8}
              y={100 - height}
              height={height}
              opacity={value ? 1 : 0.3}
            >
              <title>{`${label}: ${format(value)}`}</title>
            </rect>
          );
        })}
      </svg>
      <div class="axis muted">
        <span>{bars[0]?.label}</span>
        <span>{bars.at(-1)?.label}</span>
      </div>
    </figure>
  );
}
