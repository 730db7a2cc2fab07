import { Dice } from "../dice.ts";
import { Observer } from "./observer.ts";
import { INSTANCES, Site } from "./site.ts";
import { WORKLOADS } from "./workloads.ts";

async function runOn(instances, seed, log) {
  const kinds = Object.values(WORKLOADS);
  const workload = kinds[(seed - 1) % kinds.length](new Dice(seed));
  const observer = new Observer(workload, log);
  // Dice of their own, so that the choice of instances leaves the workload as it is.
  await new Site(observer, (create) => INSTANCES[instances](create, new Dice(-seed))).run(workload);
  if (workload.isContended) observer.checkProportions();
  return observer;
}

/** A run that broke a rule stopped there, so only the starts that it had made are compared. */
function firstDifference(warm, { starts, failure }) {
  const compared = failure || starts.length > warm.starts.length ? starts : warm.starts;
  const at = compared.findIndex((_, index) => starts[index] !== warm.starts[index]);
  return at < 0 ? null : `"${starts[at] ?? "no start"}" in place of "${warm.starts[at] ?? "no start"}"`;
}

/** Runs one seed's workload with no faults, once for each way to pick instances. All must decide alike. */
export async function simulateDays(seed, log) {
  let warm;
  for (const instances of Object.keys(INSTANCES)) {
    log?.(`on ${instances}`);
    const observer = await runOn(instances, seed, log);
    warm ??= observer;
    const difference = firstDifference(warm, observer);
    const failure = difference ? `cold start: ${difference}` : observer.failure;
    if (failure) return { failure: `${failure}, on ${instances}`, judged: warm.judged };
  }
  return { failure: null, judged: { ...warm.judged, "cold start": warm.starts.length } };
}
