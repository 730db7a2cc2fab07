import { deviceAccess } from "../devices/access.ts";
import { readDeviceNodes } from "../devices/nodes.ts";
import { decideLimits, type LimitsInput } from "./limits.ts";
import type { Limits } from "./types.ts";

export { inspectCgroups } from "./inspect.ts";
export { onPretendHost, unconfined } from "./limits.ts";
export { openTree } from "./tree.ts";

/** Works out a member's limits. Device numbers are read each time, since drivers choose them as they load. */
export function limitsFor(input: LimitsInput, root = "/"): Limits {
  const { allocation, topology, settings } = input;
  const nodes = readDeviceNodes(topology, settings.devices.allow ?? [], root);
  return decideLimits(input, deviceAccess(allocation, topology, settings.devices, nodes));
}
