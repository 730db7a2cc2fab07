import { cannotConfine } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";
import { runChaos } from "./chaos.ts";
import { FAULTS } from "./faults.ts";
import { cannotMount } from "./small-disk.ts";

describeUnless(cannotConfine || cannotMount())("real jobs on four agents", () => {
  test("run once, end truly and leave nothing, through kills, cut links and a full disk", async () => {
    const { hostsUsed, requeued, faults } = await runChaos({ seed: 1, jobs: 150, rounds: 1 });
    expect(Object.keys(faults).sort()).toEqual(Object.keys(FAULTS).sort());
    expect(hostsUsed).toBe(4);
    expect(requeued).toBeGreaterThanOrEqual(2);
  }, 600_000);
});
