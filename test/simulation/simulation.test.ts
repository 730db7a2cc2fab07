import { execa } from "execa";
import { FINAL_STATES } from "../../shared/job-state.ts";
import { projectRoot } from "../support/requires.ts";
import { FAULTS } from "./dice.ts";
import { MUTANTS } from "./mutants.ts";

const simulation = (...args) =>
  execa("sh", ["scripts/simulation.sh", ...args], { cwd: projectRoot, reject: false, all: true });
const totals = (name, text) =>
  Object.keys(JSON.parse(new RegExp(`^${name}: (.*)$`, "m").exec(text)[1])).sort();

test("the promises hold under every fault, and jobs end in every way", async () => {
  const { all, exitCode } = await simulation("--seeds", "120");
  expect({ all, exitCode }).toEqual({ all: expect.stringContaining(" 0 failed"), exitCode: 0 });
  expect(totals("faults", all)).toEqual(Object.keys(FAULTS).sort());
  expect(totals("jobs", all)).toEqual([...FINAL_STATES].sort());
  expect(all).toMatch(/^overflows: \{"opened":[1-9]/m);
}, 1_200_000);

test("a seed replays step for step", async () => {
  const [first, second] = [await simulation("--seed", "7"), await simulation("--seed", "7")];
  expect(first.stdout).toContain("starts lab.");
  expect(second.stdout).toBe(first.stdout);
});

test.each(Object.keys(MUTANTS))(
  "without %s, a promise is broken",
  async (name) => {
    const { all, exitCode } = await simulation("--without", name, "--seeds", "1000", "--bail");
    expect({ all, exitCode }).toEqual({
      all: expect.stringMatching(/^seed \d+: (promise [1248]|preemption): .*--seed \d+/m),
      exitCode: 1,
    });
  },
  600_000,
);
