import { WHOLE_GPU_MILLI } from "../../allocation.ts";
import { cached, compareText } from "../../lists.ts";
import type { Device, FreeResources } from "./free-resources.ts";
import { forecaster, type GpuForecast, type Shape } from "./gpu-forecast.ts";
import { fractionLeft, type Policy, tightestGpu } from "./policy.ts";
import { type MemberRequest, memoryOn, threadsOn } from "./request.ts";

// Costs are thousandths of a GPU. These weights were chosen on made-up clusters and mixes.
/** For capacity that the next job could not use, though a later one might. */
const NEXT_JOB_WEIGHT = 0.5;
/** For capacity of a model that some jobs refuse, so that the others use it first. */
const REFUSED_WEIGHT = 0.25;
/** Between hosts that would strand about the same, the fuller one wins. */
const PACKING_WEIGHT = 30;
/**
 * Jobs vary, so a host's GPUs count as usable only with this many times the CPUs and memory of the mean job.
 */
const HEADROOM = 1.5;

/** Bounds the time of one choice. In a pool with more states, the choice depends on which were costed before. */
const STATES_COSTED_PER_CHOICE = 40;

/** A host's free GPUs of one model. */
interface FreeGpus {
  model: string;
  forecast: GpuForecast;
  /** How many are wholly free. */
  whole: number;
  /** What is free on each partly used GPU, smallest first. */
  gaps: number[];
}

/**
 * The cost of capacity that the next job might be unable to use: what is free, times the fraction of typical
 * jobs that it cannot take. A gap costs more if the jobs small enough for it would lack CPUs or memory.
 * Shapes and gaps are both sorted, so one sweep covers them.
 */
function unusableNow({ forecast, whole, gaps }: FreeGpus, cpus: number, memoryBytes: number): number {
  const { typical, leftover } = forecast;
  const { gpuMilli, weight, cpus: shapeCpus, memoryBytes: shapeMemory } = typical;
  let cost = 0;
  let small = 0;
  let runnable = 0;
  let next = 0;
  for (let position = 0; position <= gaps.length; position++) {
    const isGap = position < gaps.length;
    const freeMilli = isGap ? (gaps[position] ?? 0) : whole * WHOLE_GPU_MILLI;
    for (; next < gpuMilli.length && (gpuMilli[next] ?? 0) <= freeMilli; next++) {
      small += weight[next] ?? 0;
      if ((shapeCpus[next] ?? 0) <= cpus && (shapeMemory[next] ?? 0) <= memoryBytes)
        runnable += weight[next] ?? 0;
    }
    cost += NEXT_JOB_WEIGHT * freeMilli * (typical.totalWeight - runnable);
    if (isGap && runnable < small) cost += (freeMilli - (leftover[freeMilli] ?? 0)) * (1 - runnable / small);
  }
  return cost;
}

/** The GPU capacity that a host with these free amounts can be expected to strand, that is, never give out. */
function stranded(gpusByModel: readonly FreeGpus[], cpus: number, memoryBytes: number): number {
  let cost = 0;
  let usable = 0;
  let cpusNeeded = 0;
  let memoryNeeded = 0;
  for (const gpus of gpusByModel) {
    const { forecast, whole, gaps } = gpus;
    let freeMilli = whole * WHOLE_GPU_MILLI;
    let leftover = 0;
    cpusNeeded += whole * (forecast.cpus[WHOLE_GPU_MILLI] ?? 0);
    memoryNeeded += whole * (forecast.memoryBytes[WHOLE_GPU_MILLI] ?? 0);
    for (const gap of gaps) {
      freeMilli += gap;
      leftover += forecast.leftover[gap] ?? 0;
      cpusNeeded += forecast.cpus[gap] ?? 0;
      memoryNeeded += forecast.memoryBytes[gap] ?? 0;
    }
    usable += freeMilli - leftover;
    cost += leftover + REFUSED_WEIGHT * forecast.refused * freeMilli + unusableNow(gpus, cpus, memoryBytes);
  }
  const covered = Math.min(
    cpusNeeded > 0 ? cpus / cpusNeeded : HEADROOM,
    memoryNeeded > 0 ? memoryBytes / memoryNeeded : HEADROOM,
  );
  // `1 - covered` of the GPUs would surely lack CPUs or memory. This curve starts with that slope, and falls
  // smoothly to zero at HEADROOM.
  return covered >= HEADROOM ? cost : cost + usable * Math.max(0, 1 - covered / HEADROOM) ** HEADROOM;
}

function withShareTaken(gpus: FreeGpus, gpu: Device, milli: number): FreeGpus {
  const gaps: number[] = [];
  let rest = gpu.freeMilli - milli;
  let taken = gpu.freeMilli === WHOLE_GPU_MILLI;
  for (const gap of gpus.gaps) {
    if (rest > 0 && rest <= gap) {
      gaps.push(rest);
      rest = 0;
    }
    if (!taken && gap === gpu.freeMilli) taken = true;
    else gaps.push(gap);
  }
  if (rest > 0) gaps.push(rest);
  const whole = gpus.whole - Number(gpu.freeMilli === WHOLE_GPU_MILLI);
  return { model: gpus.model, forecast: gpus.forecast, whole, gaps };
}

function gpusAfter(
  gpusByModel: readonly FreeGpus[],
  member: MemberRequest,
  gpu: Device | undefined,
): readonly FreeGpus[] {
  if (gpu)
    return gpusByModel.map((gpus) =>
      gpus.model === gpu.model ? withShareTaken(gpus, gpu, member.shareMilli) : gpus,
    );
  let left = member.wholeGpus;
  return gpusByModel.map((gpus) => {
    const taken = member.allowsModel(gpus.model) ? Math.min(left, gpus.whole) : 0;
    left -= taken;
    return { model: gpus.model, forecast: gpus.forecast, whole: gpus.whole - taken, gaps: gpus.gaps };
  });
}

/**
 * Puts each job where it adds least to stranded GPU capacity: that which jobs like those in the mix could not
 * use.
 */
export function defaultPolicy(mix: readonly Shape[]): Policy {
  const forecastFor = forecaster(mix);
  const cpusIn = ({ layout }: FreeResources, threads: number) =>
    layout.policy.cpusAreCores ? threads / layout.threadsPerCore : threads;
  const known = new WeakMap<FreeResources, { gpusByModel: FreeGpus[]; before: number }>();

  function assess(free: FreeResources) {
    const byModel = new Map<string, FreeGpus>();
    for (const { model, freeMilli } of free.gpus) {
      const gpus = cached(byModel, model, () => ({
        model,
        forecast: forecastFor(model),
        whole: 0,
        gaps: [] as number[],
      }));
      if (freeMilli === WHOLE_GPU_MILLI) gpus.whole++;
      else gpus.gaps.push(freeMilli);
    }
    // Hosts in one state may list their GPUs in different orders, and must still cost the same.
    const gpusByModel = [...byModel.values()].sort((a, b) => compareText(a.model, b.model));
    for (const { gaps } of gpusByModel) gaps.sort((a, b) => a - b);
    const assessment = {
      gpusByModel,
      before: stranded(gpusByModel, cpusIn(free, free.threads), free.memoryBytes),
    };
    known.set(free, assessment);
    return assessment;
  }

  return {
    effort: STATES_COSTED_PER_CHOICE,
    cost(free, member, gpu) {
      const { layout } = free;
      const { gpusByModel, before } = known.get(free) ?? assess(free);
      // A whole host leaves its other GPUs idle, so the smallest that serves is best.
      if (member.whole !== "no") return free.gpuMilli + layout.threads;
      const cpus = cpusIn(free, free.threads - threadsOn(member, layout));
      const added =
        stranded(gpusAfter(gpusByModel, member, gpu), cpus, free.memoryBytes - memoryOn(member, layout)) -
        before;
      // Zero-CPU jobs compete for idle CPUs, so they go where the fewest share each.
      const crowding =
        member.resources.cpus === 0 && member.devices.length === 0
          ? (free.jobs + 1) / (free.threads + 0.5)
          : fractionLeft(free, member);
      // Even before any job for them has been seen, other jobs keep off hosts with idle devices.
      const intruding = Number(
        member.devices.length === 0 && free.gpus.length + free.mig.length + free.phis.length > 0,
      );
      return added + PACKING_WEIGHT * (crowding + intruding) + tightestGpu(gpu);
    },
  };
}
