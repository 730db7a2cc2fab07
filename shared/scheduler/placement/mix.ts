import * as z from "zod";
import { cached } from "../../lists.ts";
import type { Demand, Need } from "./need.ts";
import { gpuMilliOf, type Policy } from "./policy.ts";
import { leastStranding } from "./stranding.ts";

/** One shape of GPU job, and how often it has been seen. */
export const Shape = z.object({
  cpus: z.number().min(0),
  memoryBytes: z.number().min(0),
  gpuMilli: z.int().min(1),
  models: z.array(z.string()),
  weight: z.number().positive(),
});
export type Shape = z.infer<typeof Shape>;

/** A job counts half as much once this many more have been seen. */
const HALF_LIFE_JOBS = 20_000;
const MAX_SHAPES = 1024;
/** The policy is made again when the jobs seen have grown by this part. */
const GROWTH_BEFORE_RELEARNING = 0.5;

/** The shapes of the GPU jobs seen so far, and the default policy that follows from them. */
export class Mix {
  private shapes = new Map<string, Shape>();
  private total = 0;
  private unlearned = 0;
  private current: Policy | null = null;

  constructor(shapes: readonly Shape[] = []) {
    for (const shape of shapes) this.add(shape);
  }

  private add(shape: Shape): void {
    const key = JSON.stringify([shape.cpus, shape.memoryBytes, shape.gpuMilli, shape.models]);
    cached(this.shapes, key, () => ({ ...shape, weight: 0 })).weight += shape.weight;
    this.total += shape.weight;
    this.unlearned += shape.weight;
    if (this.shapes.size > 2 * MAX_SHAPES)
      this.shapes = new Map([...this.shapes].sort((a, b) => b[1].weight - a[1].weight).slice(0, MAX_SHAPES));
    if (this.total < 2 * HALF_LIFE_JOBS) return;
    for (const known of this.shapes.values()) known.weight /= 2;
    this.total /= 2;
  }

  private addNeed(need: Need, weight: number): void {
    const { cpus, memoryBytes, gpuModels } = need.resources;
    const gpuMilli = gpuMilliOf(need);
    if (gpuMilli > 0) this.add({ cpus, memoryBytes: memoryBytes ?? 0, gpuMilli, models: gpuModels, weight });
  }

  observe(demand: Demand): void {
    for (const { need, ranks } of demand.parts) this.addNeed(need, ranks.length);
  }

  /** Commonest first. */
  list(): Shape[] {
    return [...this.shapes.values()].sort((a, b) => b.weight - a.weight);
  }

  policy(): Policy {
    if (!this.current || this.unlearned > GROWTH_BEFORE_RELEARNING * (this.total - this.unlearned)) {
      this.current = leastStranding(this.list());
      this.unlearned = 0;
    }
    return this.current;
  }
}
