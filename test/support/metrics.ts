// Reads a /metrics page. A metric that has vanished must fail a test, and not read as zero.

export type Labels = Record<string, string>;

export function sumOf(
  page: string,
  name: string,
  labels: Labels = {},
  ifNoSample?: number,
): number {
  const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
  const samples = page
    .split("\n")
    .filter(
      (line) => line.split(/[{ ]/, 1)[0] === name && wanted.every((pair) => line.includes(pair)),
    );
  if (samples.length > 0)
    return samples.reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(" "))), 0);
  if (ifNoSample !== undefined && page.includes(`# TYPE ${name} `)) return ifNoSample;
  throw new Error(`there is no sample of ${name}{${wanted}}`);
}

export function writesIn(page: string): number {
  const requests = (labels?: Labels) => sumOf(page, "rest_client_requests_total", labels);
  return requests() - requests({ method: "GET" }) - sumOf(page, "davit_dry_runs_total");
}
