import { firstPassing, least, sum } from "../../lists.ts";
import { chargeFor } from "../charge.ts";
import type { Host } from "../placement/hosts.ts";
import type { Need } from "../placement/need.ts";
import { makeRoom, overlap, type Room } from "../placement/room.ts";
import { after, everyTake, type Take } from "../placement/take.ts";
import type { HostAllocation } from "../types.ts";
import { holdsAll, roomAtTime, takesIn } from "./availability.ts";

/** Beyond this many, trying each job's end alone costs more than it finds. */
const MAX_HOLDS_TO_PRUNE = 16;

function afterAll(room: Room, takes: readonly Take[]): Room {
  const left = takes.reduce(after, room);
  if (!takes.some((take) => take.cores)) return left;
  // A job that counts threads may break any free core, so only threads in spare cores are spare.
  const nodes = left.nodes.map((node, at) =>
    node.cores.length === room.nodes[at]?.cores.length
      ? node
      : { ...node, threads: sum(node.cores, (size) => size) },
  );
  return makeRoom({ ...left, nodes });
}

/** What is free now and still free in the future room once the members have their part of it. */
function spareBeside(now: Room, future: Room, needs: readonly Need[]): Room {
  const [first] = needs;
  const freeNow = (index: number) => now.gpus.find((gpu) => gpu.index === index)?.freeMilli ?? 0;
  const room = { ...future, gpus: future.gpus.toSorted((a, b) => freeNow(a.index) - freeNow(b.index)) };
  const ways =
    first && needs.length === 1 ? [...everyTake(room, first)].map((take) => [take]) : [takesIn(room, needs)];
  const spares = ways.filter((takes) => takes !== null).map((takes) => overlap(now, afterAll(room, takes)));
  return least(spares, (spare) => -spare.gpuMilli - spare.threads) ?? { ...now, owner: "job" };
}

/** The room once as few of the jobs have ended, in this order, as the members need. */
function roomAfterFewest(host: Host, order: readonly HostAllocation[], needs: readonly Need[]): Room {
  const enough = (staying: readonly HostAllocation[]) => holdsAll(host.allocator.freeBeside(staying), needs);
  const ended = firstPassing(order.length, (count) => enough(order.slice(count)));
  const staying = order.slice(ended);
  if (ended <= MAX_HOLDS_TO_PRUNE) {
    for (const hold of order.slice(0, ended).reverse()) if (enough([...staying, hold])) staying.push(hold);
  }
  return host.allocator.freeBeside(staying);
}

/** What a job that runs past `at` may take of the host without delaying the members booked on it. */
export function spareRoom(host: Host, needs: readonly Need[], at: number): Room {
  if (at < Number.POSITIVE_INFINITY) return spareBeside(host.room, roomAtTime(host, at), needs);
  // Nobody knows which jobs with no limit will end first, so both the oldest and the smallest are allowed for.
  const oldest = host.holds.filter((hold) => hold.endsAt === null);
  const smallest = oldest.toReversed().sort((a, b) => chargeFor(a.allocation) - chargeFor(b.allocation));
  return [oldest, smallest]
    .map((order) => spareBeside(host.room, roomAfterFewest(host, order, needs), needs))
    .reduce(overlap);
}
