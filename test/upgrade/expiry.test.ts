import { BerthClient } from "../../client/client.ts";
import { setRetention } from "../../infra/admin/retention.ts";
import { DAY_MS } from "../../shared/units.ts";
import { lacksRelease } from "../support/release.ts";
import { describeUnless } from "../support/requires.ts";
import { defineUpgradingPlane } from "./upgrading-plane.ts";

describeUnless(lacksRelease)("expiry after an upgrade", () => {
  test("leaves the jobs that ended under the release until an operator asks, and keeps their accounts", async () => {
    const plane = await (await defineUpgradingPlane()).open({ a: {} });
    await plane.run("old");
    await plane.exit("old", 4);
    await plane.run("spanning");
    await plane.upgrade();
    await plane.pass(1);
    await plane.exit("spanning");

    plane.time += 1000 * DAY_MS;
    await plane.pass(1);
    expect([await plane.state("old"), await plane.state("spanning")]).toEqual(["FAILED", undefined]);

    await setRetention(plane.store, { includesPreUpgrade: true });
    await plane.pass(1);
    expect(await plane.status("old")).toBeUndefined();
    const accounts = [];
    const client = new BerthClient({ store: plane.store, config: { tenant: "lab" } });
    for await (const { jobId, user, exitCode } of client.accounts()) accounts.push([jobId, user, exitCode]);
    expect(accounts).toEqual([
      ["spanning", "lab", 0],
      ["old", "lab", 4],
    ]);
  });
});
