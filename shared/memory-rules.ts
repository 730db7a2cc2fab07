import { InputError } from "./input-error.ts";
import { formatSize } from "./units.ts";

export interface MemoryPair {
  memoryBytes: number | null;
  swapBytes: number | null;
}

export interface NamedMemory {
  memoryBytes?: number;
  vmemBytes?: number;
  swapBytes?: number;
}

function split(vmemBytes: number, memoryBytes: number): MemoryPair {
  if (memoryBytes <= 0) {
    throw new InputError(
      `vmem (${formatSize(vmemBytes)}) leaves no memory beside swap; raise vmem or lower swap`,
    );
  }
  if (vmemBytes < memoryBytes) {
    throw new InputError(
      `vmem (${formatSize(vmemBytes)}) is below mem (${formatSize(memoryBytes)}); vmem is mem plus swap, so raise vmem or name swap`,
    );
  }
  return { memoryBytes, swapBytes: vmemBytes - memoryBytes };
}

/**
 * Applies `vmem = mem + swap` to a request, or to a change of `current`. Any two give the third.
 * A change of only vmem or only swap keeps mem. A change of only mem keeps vmem, if the job has one.
 */
export function resolveMemory(
  { memoryBytes, vmemBytes, swapBytes }: NamedMemory,
  current: MemoryPair = { memoryBytes: null, swapBytes: null },
): MemoryPair {
  if (vmemBytes !== undefined) {
    if (memoryBytes !== undefined && swapBytes !== undefined) {
      throw new InputError(
        "mem, vmem and swap are all named; name two, and vmem = mem + swap gives the third",
      );
    }
    if (swapBytes !== undefined) return split(vmemBytes, vmemBytes - swapBytes);
    return split(vmemBytes, memoryBytes ?? current.memoryBytes ?? vmemBytes);
  }
  if (memoryBytes === undefined) return { ...current, swapBytes: swapBytes ?? current.swapBytes };
  if (swapBytes !== undefined) return { memoryBytes, swapBytes };
  if (current.memoryBytes === null || current.swapBytes === null) return { ...current, memoryBytes };
  return split(current.memoryBytes + current.swapBytes, memoryBytes);
}
