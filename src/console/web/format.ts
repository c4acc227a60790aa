export function bytes(count: number | undefined): string {
  if (count === undefined) return "–";
  const unit = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${(count / 1024 ** unit).toFixed(unit ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

export function seconds(count: number | undefined): string {
  if (count === undefined) return "–";
  if (count < 120) return `${count.toFixed(count < 10 ? 1 : 0)} s`;
  if (count < 7200) return `${Math.round(count / 60)} min`;
  return count < 172_800 ? `${(count / 3600).toFixed(1)} h` : `${Math.round(count / 86_400)} days`;
}

export function when(time: string | undefined): string {
  if (!time) return "–";
  const ahead = Math.round((Date.parse(time) - Date.now()) / 1000);
  const span = Math.abs(ahead) < 120 ? `${Math.abs(ahead)} s` : seconds(Math.abs(ahead));
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}

export function pairs(metadata: Readonly<Record<string, string>>): string {
  return Object.entries(metadata)
    .map((pair) => pair.join("="))
    .join(" ");
}
