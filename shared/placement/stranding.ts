import { WHOLE_GPU_MILLI } from "../allocation.ts";
import { modelFilter } from "./gpu-model.ts";
import { sum } from "./lists.ts";
import type { Shape } from "./mix.ts";
import { memoryOn, threadsOn } from "./need.ts";
import { gpuMilliOf, type Policy, partLeft, tightestGpu } from "./policy.ts";
import type { Device, Room } from "./room.ts";

export function leastStranding(mix: readonly Shape[]): Policy {
  const shapes = mix.slice(0, 32).map((shape) => ({ ...shape, allowed: modelFilter(shape.models) }));
  const total = sum(shapes, (shape) => shape.weight) || 1;
  const stranded = (room: Room, threads: number, memoryBytes: number, milli: number, gpu?: Device) =>
    sum(shapes, (shape) => {
      const each = Math.min(shape.gpuMilli, WHOLE_GPU_MILLI);
      const free = (it: Device) => it.freeMilli - (it === gpu ? milli : 0);
      const slots = sum(room.gpus, (it) => (shape.allowed(it.model) ? Math.floor(free(it) / each) : 0));
      const lost = gpu ? 0 : (milli / WHOLE_GPU_MILLI) * Math.floor(WHOLE_GPU_MILLI / each);
      const copies = Math.min(
        (Math.max(0, slots - lost) * each) / shape.gpuMilli,
        (threads + 1e-9) / shape.cpus,
        (memoryBytes + 1e-9) / shape.memoryBytes,
      );
      return (shape.weight / total) * (room.gpuMilli - milli - Math.floor(copies) * shape.gpuMilli);
    });
  return {
    effort: 64,
    cost(room, need, gpu) {
      const { layout, threads, memoryBytes } = room;
      if (need.resources.cpus === 0 && need.devices.length === 0) return room.jobs / (threads + 1);
      const left = stranded(
        room,
        threads - threadsOn(need, layout),
        memoryBytes - memoryOn(need, layout),
        gpuMilliOf(need),
        gpu,
      );
      return left - stranded(room, threads, memoryBytes, 0) + partLeft(room, need) + tightestGpu(gpu);
    },
  };
}
