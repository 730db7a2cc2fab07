import { type BurstSettings, type CloudInstances, InstanceGroup } from "./burst-records.ts";

const MAX_DOUBLINGS = 4;

/** Gives each type its group. A group whose type is gone stays, with its instances and its sequence. */
export function adoptSettings(cloud: CloudInstances, { types, setAt }: BurstSettings): void {
  for (const type of types) {
    const known = cloud.groups.find(({ group }) => group === type.group);
    if (known) Object.assign(known, type);
    else cloud.groups.push(InstanceGroup.parse(type));
  }
  for (const group of cloud.groups) {
    if (group.learned && group.learned.at < setAt) group.learned = null;
    if (group.failure && group.failure.at < setAt) group.failure = null;
  }
}

/** How many instances the group may have at this moment, which is what counts toward the pool's caps. */
export function countedInstances({ ceiling, instances, asks }: InstanceGroup): number {
  return Math.max(ceiling, instances.length + asks.length);
}

/** Each failure in a row doubles the pause, so that a broken image is not paid for all day. */
export function passedOverUntil({ failure }: InstanceGroup, { retryAfterMs }: BurstSettings): number {
  return failure ? failure.at + retryAfterMs * 2 ** Math.min(failure.count - 1, MAX_DOUBLINGS) : 0;
}
