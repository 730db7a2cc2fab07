import { BerthClient } from "../../client/index.ts";
import { ControlPlane } from "../support/control-plane.ts";

test("an id counts as used if its cancel came first, and not if the new job is cancelled at once", async () => {
  const plane = await ControlPlane.with();
  const client = new BerthClient({
    config: { tenant: "lab", bus: "berth" },
    store: plane.store,
    refresh() {},
    async put(events) {
      for (const { type, detail } of events)
        await plane.handlers.intake({ source: "berth.tenant.lab", "detail-type": type, detail }, {});
      plane.time += 1;
      await plane.drain();
    },
  });
  const told = [];
  const submit = (id, more) =>
    client.submit({ user: "lab", command: ["true"], ...more }, { id, onUsedId: ({ id }) => told.push(id) });

  await plane.request("Cancel Job", { jobId: "early" });
  plane.time += 1;
  await submit("early");
  await submit("dependent", { after: [{ jobId: "early" }] });
  expect([await plane.state("dependent"), told]).toEqual(["CANCELLED", ["early"]]);
});
