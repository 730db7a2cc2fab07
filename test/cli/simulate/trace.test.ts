import { readJobs, readNodes } from "../../../cli/simulate/trace.ts";

const NODES = "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,2,T4\nb,8000,1024,4,A10\n";

test("an empty file is said to be empty", () => {
  expect(() => readNodes("\n", "n.csv")).toThrow("n.csv is empty");
});

test("a row of totals is not taken for one more node", () => {
  expect(() => readNodes(`${NODES}Total,16000,2048,6,\n`, "n.csv")).toThrow(
    "n.csv, line 4: looks like a row of totals",
  );
  expect(readNodes(`${NODES}total-1,16000,2048,6,\n`, "n.csv")).toHaveLength(3);
});

test("a table pasted with its Markdown fence, or with gpu_model for model, reads the same", () => {
  const nodes = readNodes(NODES, "n.csv");
  expect(readNodes(`\`\`\`csv\n${NODES}\`\`\`\n`, "n.csv")).toEqual(nodes);
  expect(readNodes(NODES.replace("model", "GPU model"), "n.csv")).toEqual(nodes);
});

test("a misspelt gpu_milli does not turn every share into a whole GPU", () => {
  const jobs = (heading) => readJobs(`name,cpu_milli,memory_mib,num_gpu,${heading}\nj,1,1,1,250\n`, "j.csv");
  expect(() => jobs("gpu_mili")).toThrow('column 5: "gpu_mili" is not a known column; rename it gpu_milli');
  expect(jobs("gpu_milli")[0].gpuMilli).toBe(250);
  expect(jobs("duration")[0].gpuMilli).toBe(1000);
});
