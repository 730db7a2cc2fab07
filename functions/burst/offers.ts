import type { InstanceShape } from "../../events/capacity.ts";
import { ALL_FEATURES } from "../../shared/agent-features.ts";
import { HostOffer } from "../../shared/host-offer.ts";
import { DAY_MS } from "../../shared/units.ts";
import type { InstanceGroup } from "../../store/burst-records.ts";

/** What an instance offered is forgotten after this long, in case that instance was faulty. */
const LEARNED_OFFER_MS = DAY_MS;

export function nominalOffer(shape: InstanceShape): HostOffer {
  const { threadsPerCore, memoryBytes, gpuModel, labels, drivers } = shape;
  const cpus = Array.from({ length: shape.cpus }, (_, id) => ({
    id,
    core: Math.floor(id / threadsPerCore),
    socket: 0,
    node: 0,
  }));
  const gpus = Array.from({ length: shape.gpus }, (_, minor) => ({
    uuid: `GPU-${minor}`,
    minor,
    model: gpuModel,
    memoryBytes: null,
  }));
  return HostOffer.parse({
    topology: { cpus, nodes: [{ id: 0, memoryBytes }], gpus },
    labels,
    drivers,
    features: ALL_FEATURES,
  });
}

/**
 * What a new instance of the group will offer. A real one has less memory than its type's nominal size, and going
 * by the nominal size would start one instance after another for a job that fits none of them.
 */
export function expectedOffer({ learned, shape }: InstanceGroup, now: number): HostOffer {
  return learned && now - learned.at < LEARNED_OFFER_MS ? learned.offer : nominalOffer(shape);
}
