/** Writes control characters as `\u001b`, so that a terminal shows them. Tabs and line ends stay. */
export function escapeControls(text: string): string {
  return text.replace(/[^\P{Cc}\t\n]/gu, unicodeEscape);
}

export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
