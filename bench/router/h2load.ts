import { $ } from "bun";
import { percentile } from "../suite.ts";
import { ON_LOAD_CORE } from "./servers.ts";

export interface Load {
  readonly url: string;
  readonly requests: number;
  readonly headers: Record<string, string>;
  readonly options: readonly string[];
  /** The size of the right reply's body. Any other total fails the run. */
  readonly replyBytes: number;
}

/** Returns the number of requests, all of which got a 2xx of the right size. */
export async function h2load({ url, requests, headers, options, replyBytes }: Load) {
  const lines = Object.entries(headers).flatMap(([name, value]) => ["-H", `${name}: ${value}`]);
  const report =
    await $`${ON_LOAD_CORE} h2load -n ${requests} -N 30s ${options} ${lines} ${url}`.text();
  const isRight =
    report.includes(`status codes: ${requests} 2xx`) &&
    report.includes(`(${requests * replyBytes}) data`);
  if (!isRight) throw new Error(`${url} gave wrong replies:\n${report}`);
  return requests;
}

/** In microseconds. `logFile` must be empty. */
export async function latencies(load: Load, logFile: string) {
  await h2load({ ...load, options: [...load.options, "--log-file", logFile] });
  const lines = (await Bun.file(logFile).text()).trim().split("\n");
  const micros = lines.map((line) => Number(line.split("\t")[2]));
  return { p50: percentile(micros, 0.5), p99: percentile(micros, 0.99) };
}
