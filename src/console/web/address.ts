// A view's address is `#/<segments>?namespace=…&q=…`.

import { useEffect, useState } from "preact/hooks";

function current(): URL {
  return new URL(location.hash.slice(1).replace(/^\/*/, "/"), "http://console");
}

export function useAddress(): { segments: string[]; query: URLSearchParams } {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const { pathname, searchParams } = current();
  return { segments: pathname.split("/").slice(1).map(decodeURIComponent), query: searchParams };
}

export function pathOf(...segments: string[]): string {
  return `/${segments.map(encodeURIComponent).join("/")}`;
}

/** It keeps the chosen namespace. */
export function hrefOf(...segments: string[]): string {
  const namespace = current().searchParams.get("namespace");
  return `#${pathOf(...segments)}${namespace === null ? "" : `?${new URLSearchParams({ namespace })}`}`;
}

export function hrefWith(name: string, value: string): string {
  const url = current();
  url.searchParams.set(name, value);
  return `#${url.pathname}${url.search}`;
}

/** State that a reload keeps, and that adds nothing to the browser's history. */
export function useQueryState(name: string, initial = ""): [string, (value: string) => void] {
  const [value, setValue] = useState(current().searchParams.get(name) ?? initial);
  // Browsers limit how often the address may change.
  useEffect(() => {
    if (value === (current().searchParams.get(name) ?? initial)) return;
    const timer = setTimeout(() => history.replaceState(null, "", hrefWith(name, value)), 200);
    return () => clearTimeout(timer);
  }, [name, value, initial]);
  return [value, setValue];
}
