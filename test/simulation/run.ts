import { parseArgs } from "node:util";
import { without } from "./mutants.ts";
import { simulate } from "./simulate.ts";

// --seed N replays one seed, step by step. Otherwise it runs --seeds of them, or for --seconds, starting
// --from one. --without takes a safeguard away, and --bail stops at the first failure.
const text = { type: "string" };
const { values } = parseArgs({
  options: { seed: text, seeds: text, seconds: text, from: text, without: text, bail: { type: "boolean" } },
});
const first = Number(values.seed ?? values.from ?? 1);
const count = values.seed ? 1 : Number(values.seeds ?? (values.seconds ? Infinity : 100));
const deadline = Date.now() + 1000 * Number(values.seconds ?? Infinity);

async function runSeeds() {
  const totals = { seeds: 0, failed: 0, states: {}, faults: {} };
  const add = (counts, name, more) => Object.assign(counts, { [name]: (counts[name] ?? 0) + more });
  for (let seed = first; seed < first + count && Date.now() < deadline; seed++) {
    const { failure, injected, jobs } = await simulate(seed, values.seed ? console.log : undefined);
    totals.seeds++;
    for (const { state } of jobs) add(totals.states, state, 1);
    for (const [name, times] of Object.entries(injected)) add(totals.faults, name, times);
    if (!failure) continue;
    totals.failed++;
    console.log(`seed ${seed}: ${failure}; replay it with: npm run simulation -- --seed ${seed}`);
    if (values.bail) break;
  }
  return totals;
}

const { seeds, failed, states, faults } = await (values.without
  ? without(values.without, runSeeds)
  : runSeeds());
console.log(`jobs: ${JSON.stringify(states)}\nfaults: ${JSON.stringify(faults)}`);
console.log(`seeds: ${seeds - failed} passed, ${failed} failed`);
process.exit(failed === 0 && seeds > 0 ? 0 : 1);
