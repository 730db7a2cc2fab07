import type { InstanceShape } from "../../events/capacity.ts";
import { ALL_FEATURES } from "../../shared/agent-features.ts";
import { HostOffer } from "../../shared/host-offer.ts";
import { DAY_MS } from "../../shared/units.ts";
import type { InstanceGroup } from "../../store/burst-records.ts";

/** One sick instance must not speak for its type for ever. */
const LESSON_MS = DAY_MS;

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

/** A real host has less than it is sold as, and a job that fits only on paper would start one after another. */
export function expectedOffer({ learned, shape }: InstanceGroup, now: number): HostOffer {
  return learned && now - learned.at < LESSON_MS ? learned.offer : nominalOffer(shape);
}
