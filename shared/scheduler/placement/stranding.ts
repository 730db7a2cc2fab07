import { WHOLE_GPU_MILLI } from "../../allocation.ts";
import { cached, compareText } from "../../lists.ts";
import { modelFilter } from "./gpu-model.ts";
import { memoryOn, type Need, threadsOn } from "./need.ts";
import { type Outlook, outlookOf, type Shape } from "./outlook.ts";
import { type Policy, partLeft, tightestGpu } from "./policy.ts";
import type { Device, Room } from "./room.ts";

// Costs are thousandths of a GPU. These weights were chosen on made-up clusters and mixes.
/** For capacity that the next job could not use, though a later one might. */
const NEXT_JOB_WEIGHT = 0.5;
/** For capacity of a model that some jobs refuse, so that the others use it first. */
const REFUSED_WEIGHT = 0.25;
/** Between hosts that strand about the same, the fuller wins. */
const PACKING_WEIGHT = 30;
/** Jobs vary, so GPUs are safe only with this many times the CPUs and memory that their mean needs. */
const HEADROOM = 1.5;

const STATES_COSTED_PER_CHOICE = 40;

/** A host's free GPUs of one model. */
interface Stock {
  model: string;
  outlook: Outlook;
  whole: number;
  /** What is free on each part-used GPU, smallest first. */
  gaps: number[];
}

/**
 * Free capacity weighed by the typical jobs that could not use it now, and for gaps also by how many of the
 * few that are small enough lack CPUs or memory. Shapes and gaps are both sorted, so one sweep serves.
 */
function unusableNow({ outlook, whole, gaps }: Stock, cpus: number, memoryBytes: number): number {
  const { typical, typicalWeight, leftover } = outlook;
  let cost = 0;
  let small = 0;
  let able = 0;
  let next = 0;
  for (let at = 0; at <= gaps.length; at++) {
    const isGap = at < gaps.length;
    const free = isGap ? (gaps[at] ?? 0) : whole * WHOLE_GPU_MILLI;
    for (; next < typical.length; next++) {
      const shape = typical[next];
      if (!shape || shape.gpuMilli > free) break;
      small += shape.weight;
      if (shape.cpus <= cpus && shape.memoryBytes <= memoryBytes) able += shape.weight;
    }
    cost += NEXT_JOB_WEIGHT * free * (typicalWeight - able);
    if (isGap && able < small) cost += (free - (leftover[free] ?? 0)) * (1 - able / small);
  }
  return cost;
}

/** The GPU capacity that a host with these free amounts can expect never to give out. */
function stranded(stocks: readonly Stock[], cpus: number, memoryBytes: number): number {
  let cost = 0;
  let usable = 0;
  let cpusNeeded = 0;
  let memoryNeeded = 0;
  for (const stock of stocks) {
    const { outlook, whole, gaps } = stock;
    let free = whole * WHOLE_GPU_MILLI;
    let leftover = 0;
    cpusNeeded += whole * (outlook.cpus[WHOLE_GPU_MILLI] ?? 0);
    memoryNeeded += whole * (outlook.memoryBytes[WHOLE_GPU_MILLI] ?? 0);
    for (const gap of gaps) {
      free += gap;
      leftover += outlook.leftover[gap] ?? 0;
      cpusNeeded += outlook.cpus[gap] ?? 0;
      memoryNeeded += outlook.memoryBytes[gap] ?? 0;
    }
    usable += free - leftover;
    cost += leftover + REFUSED_WEIGHT * outlook.refused * free + unusableNow(stock, cpus, memoryBytes);
  }
  const cover = Math.min(
    cpusNeeded > 0 ? cpus / cpusNeeded : HEADROOM,
    memoryNeeded > 0 ? memoryBytes / memoryNeeded : HEADROOM,
  );
  // With this power the curve starts as 1 - cover, the part that would surely starve, and flattens to nothing.
  return cover >= HEADROOM ? cost : cost + usable * Math.max(0, 1 - cover / HEADROOM) ** HEADROOM;
}

function withShareTaken(stock: Stock, gpu: Device, milli: number): Stock {
  const gaps: number[] = [];
  let rest = gpu.freeMilli - milli;
  let taken = gpu.freeMilli === WHOLE_GPU_MILLI;
  for (const gap of stock.gaps) {
    if (rest > 0 && rest <= gap) {
      gaps.push(rest);
      rest = 0;
    }
    if (!taken && gap === gpu.freeMilli) taken = true;
    else gaps.push(gap);
  }
  if (rest > 0) gaps.push(rest);
  const whole = stock.whole - Number(gpu.freeMilli === WHOLE_GPU_MILLI);
  return { model: stock.model, outlook: stock.outlook, whole, gaps };
}

function stocksAfter(stocks: readonly Stock[], need: Need, gpu: Device | undefined): readonly Stock[] {
  if (gpu)
    return stocks.map((stock) =>
      stock.model === gpu.model ? withShareTaken(stock, gpu, need.shareMilli) : stock,
    );
  let left = need.wholeGpus;
  return stocks.map((stock) => {
    const taken = need.allowsModel(stock.model) ? Math.min(left, stock.whole) : 0;
    left -= taken;
    return { model: stock.model, outlook: stock.outlook, whole: stock.whole - taken, gaps: stock.gaps };
  });
}

/** Puts each job where it adds least to the GPU capacity that jobs like those in the mix could not use. */
export function leastStranding(mix: readonly Shape[]): Policy {
  const filters = new Map(mix.map((shape) => [shape, modelFilter(shape.models)]));
  const outlooks = new Map<string, Outlook>();
  const outlookFor = (model: string) =>
    cached(outlooks, model, () => outlookOf(mix, (shape) => filters.get(shape)?.(model) ?? true));
  const cpusIn = ({ layout }: Room, threads: number) =>
    layout.policy.cpusAreCores ? threads / layout.threadsPerCore : threads;
  const known = new WeakMap<Room, { stocks: Stock[]; before: number }>();

  function appraise(room: Room) {
    const byModel = new Map<string, Stock>();
    for (const { model, freeMilli } of room.gpus) {
      const stock = cached(byModel, model, () => ({
        model,
        outlook: outlookFor(model),
        whole: 0,
        gaps: [] as number[],
      }));
      if (freeMilli === WHOLE_GPU_MILLI) stock.whole++;
      else stock.gaps.push(freeMilli);
    }
    // Hosts in one state may list their GPUs in different orders, and must still cost the same.
    const stocks = [...byModel.values()].sort((a, b) => compareText(a.model, b.model));
    for (const { gaps } of stocks) gaps.sort((a, b) => a - b);
    const appraisal = { stocks, before: stranded(stocks, cpusIn(room, room.threads), room.memoryBytes) };
    known.set(room, appraisal);
    return appraisal;
  }

  return {
    effort: STATES_COSTED_PER_CHOICE,
    cost(room, need, gpu) {
      const { layout } = room;
      const { stocks, before } = known.get(room) ?? appraise(room);
      // A whole host leaves its other GPUs idle, so the smallest that serves is best.
      if (need.whole !== "no") return room.gpuMilli + layout.threads;
      const cpus = cpusIn(room, room.threads - threadsOn(need, layout));
      const added =
        stranded(stocksAfter(stocks, need, gpu), cpus, room.memoryBytes - memoryOn(need, layout)) - before;
      // Zero-CPU jobs compete for idle CPUs, so they go where the fewest share each.
      const crowding =
        need.resources.cpus === 0 && need.devices.length === 0
          ? (room.jobs + 1) / (room.threads + 0.5)
          : partLeft(room, need);
      // Even before any job for them has been seen, other jobs keep off hosts with idle devices.
      const intruding = Number(
        need.devices.length === 0 && room.gpus.length + room.mig.length + room.phis.length > 0,
      );
      return added + PACKING_WEIGHT * (crowding + intruding) + tightestGpu(gpu);
    },
  };
}
