import { firstPassing, least, rememberingLast, sum } from "../../lists.ts";
import { chargeFor } from "../charge.ts";
import { type FreeResources, overlap, withTotals } from "../placement/free-resources.ts";
import type { Host } from "../placement/pool-hosts.ts";
import type { MemberRequest } from "../placement/request.ts";
import { everySelection, freeAfter, type SelectedResources } from "../placement/select-resources.ts";
import type { HostAllocation } from "../types.ts";
import { fitsAll, freeAtTime, selectTogether } from "./availability.ts";

/** With more jobs than this, it takes too long to test each for whether it really has to end. */
const MAX_JOBS_TO_PRUNE = 16;

function freeAfterAll(free: FreeResources, selections: readonly SelectedResources[]): FreeResources {
  const left = selections.reduce(freeAfter, free);
  if (!selections.some((selected) => selected.cores)) return left;
  // A job that counts threads may take one from any free core, so only the threads of spare cores are spare.
  const nodes = left.nodes.map((node, nodeIndex) =>
    node.cores.length === free.nodes[nodeIndex]?.cores.length
      ? node
      : { ...node, threads: sum(node.cores, (size) => size) },
  );
  return withTotals({ ...left, nodes });
}

/** What is free now, and will still be free later when the members have taken what they need. */
function spareBeside(
  freeNow: FreeResources,
  freeLater: FreeResources,
  members: readonly MemberRequest[],
): FreeResources {
  const [first] = members;
  const freeMilliNow = (index: number) => freeNow.gpus.find((gpu) => gpu.index === index)?.freeMilli ?? 0;
  const free = {
    ...freeLater,
    gpus: freeLater.gpus.toSorted((a, b) => freeMilliNow(a.index) - freeMilliNow(b.index)),
  };
  const ways =
    first && members.length === 1
      ? [...everySelection(free, first)].map((selected) => [selected])
      : [selectTogether(free, members)];
  const spares = ways
    .filter((selections) => selections !== null)
    .map((selections) => overlap(freeNow, freeAfterAll(free, selections)));
  return least(spares, (spare) => -spare.gpuMilli - spare.threads) ?? { ...freeNow, owner: "job" };
}

/** Most of a wide gang's hosts are alike, and they come one after another. */
const spareBesideLast = rememberingLast(spareBeside);

/** What is free once just enough jobs have ended, in this order, for the members to fit. */
function freeAfterFewest(
  host: Host,
  order: readonly HostAllocation[],
  members: readonly MemberRequest[],
): FreeResources {
  const enough = (staying: readonly HostAllocation[]) => fitsAll(host.allocator.freeBeside(staying), members);
  const ended = firstPassing(order.length, (count) => enough(order.slice(count)));
  const staying = order.slice(ended);
  if (ended <= MAX_JOBS_TO_PRUNE) {
    for (const running of order.slice(0, ended).reverse())
      if (enough([...staying, running])) staying.push(running);
  }
  return host.allocator.freeBeside(staying);
}

/**
 * What a job that runs past `at` may take of the host without delaying the members that are planned to start
 * on it.
 */
export function spareResources(host: Host, members: readonly MemberRequest[], at: number): FreeResources {
  if (at < Number.POSITIVE_INFINITY) return spareBesideLast(host.free, freeAtTime(host, at), members);
  // Nobody knows which jobs with no limit will end first, so allow both for the oldest and for the smallest.
  const oldest = host.allocations.filter((running) => running.endsAt === null);
  const smallest = oldest.toReversed().sort((a, b) => chargeFor(a.allocation) - chargeFor(b.allocation));
  return [oldest, smallest]
    .map((order) => spareBeside(host.free, freeAfterFewest(host, order, members), members))
    .reduce(overlap);
}
