import { readdirSync } from "node:fs";
import { availableParallelism, cpus, loadavg, release } from "node:os";
import "../support/offline.ts";

// Runs the benchmarks named on the command line, or else all, one after another.
const SUFFIX = ".bench.ts";
const known = readdirSync(new URL(".", import.meta.url))
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length))
  .sort();
const asked = process.argv.slice(2);
const unknown = asked.filter((name) => !known.includes(name));
if (unknown.length > 0) {
  console.error(`no benchmark named ${unknown.join(", ")}; there are: ${known.join(", ")}`);
  process.exit(2);
}

console.log(
  `${availableParallelism()} CPUs (${cpus()[0]?.model}), Linux ${release()}, Node ${process.version}`,
);
for (const name of asked.length > 0 ? asked : known) {
  console.log(`\n== ${name} (load average ${loadavg()[0].toFixed(1)})`);
  try {
    await (await import(`./${name}${SUFFIX}`)).default();
  } catch (error) {
    console.error(`${name} failed:`, error);
    process.exitCode = 1;
  }
}
