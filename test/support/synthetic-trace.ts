import { pick, seededRandom } from "../../cli/simulate/random.ts";
import { GiB } from "../../shared/units.ts";

/** A made-up cluster and job mix. Seeds differ in node types, share sizes, popularity and what runs short. */
export function syntheticTrace(seed, nodeCount = 600) {
  const random = seededRandom(seed);
  const any = (...items) => pick(items, random);
  const types = Array.from({ length: 3 + random(4) }, (_, n) => {
    const gpus = n === 0 ? 8 : any(1, 2, 4, 4, 8);
    const cpuMilli = gpus * any(8, 12, 12, 16, 32) * 1000;
    return { gpus, cpuMilli, memoryBytes: gpus * any(32, 48, 64, 128) * GiB, model: `M${n}` };
  });
  const nodes = Array.from({ length: nodeCount }, (_, n) => ({ name: `node-${n}`, ...pick(types, random) }));
  const mean = (amount) => nodes.reduce((sum, node) => sum + amount(node), 0) / nodes.length;
  const gpusPerNode = mean((node) => node.gpus);
  const cpuPerGpu = (mean((node) => node.cpuMilli) / gpusPerNode) * any(0.55, 0.65, 0.75);
  const memoryPerGpu = (mean((node) => node.memoryBytes) / gpusPerNode) * any(0.35, 0.5, 0.65);
  const [shares, gangs, plain, choosy] = [any(25, 40, 70), any(1, 4, 10), any(0, 8, 15), any(0, 0, 30)];
  const sizes = Array.from({ length: any(6, 12, 30) }, () => 50 + 10 * random(85));
  const shapes = Array.from({ length: 150 }, () => {
    const roll = random(100);
    const gpuMilli =
      roll < plain
        ? 0
        : roll < plain + gangs
          ? any(2000, 2000, 4000, 8000)
          : roll < plain + gangs + shares
            ? pick(sizes, random)
            : 1000;
    const scale = () => (Math.max(gpuMilli || 1000, 400) / 1000) * (0.3 + random(140) / 100);
    return {
      gpuMilli,
      cpuMilli: Math.ceil((cpuPerGpu * scale()) / 100) * 100,
      memoryBytes: Math.ceil((memoryPerGpu * scale()) / GiB) * GiB,
      models: gpuMilli > 0 && gpuMilli <= 1000 && random(100) < choosy ? [pick(types, random).model] : [],
    };
  });
  const jobs = [];
  for (let asked = 0; asked < gpusPerNode * nodeCount * 900; asked += jobs.at(-1).gpuMilli) {
    // A few shapes are common and most are rare.
    jobs.push({ name: `job-${jobs.length}`, ...shapes[random(1 + random(1 + random(shapes.length)))] });
  }
  return { nodes, jobs };
}
