import "../support/offline.ts";
import { parseArgs } from "node:util";
import { cannotConfine } from "../support/cluster.ts";
import { runChaos } from "./chaos.ts";
import { cannotMount } from "./small-disk.ts";

const number = (fallback) => ({ type: "string", default: String(fallback) });
const { values } = parseArgs({ options: { seed: number(1), jobs: number(2000), rounds: number(3) } });
const options = Object.fromEntries(Object.entries(values).map(([name, text]) => [name, Number(text)]));
const obstacle = Object.values(options).every((value) => Number.isInteger(value) && value > 0)
  ? cannotConfine || cannotMount()
  : "--seed, --jobs and --rounds take whole numbers above 0";
if (obstacle) {
  console.error(obstacle);
  process.exit(2);
}

const say = (line) => console.log(`${process.uptime().toFixed(0).padStart(4)} s  ${line}`);
// Leaving at once would leave daemons, mounts and cgroups behind.
const interrupted = new AbortController();
for (const name of ["SIGINT", "SIGTERM"]) {
  process.on(name, () => {
    say("cleaning up, once this fault is over");
    interrupted.abort();
  });
}
say(`passed: ${JSON.stringify(await runChaos({ ...options, say, signal: interrupted.signal }))}`);
