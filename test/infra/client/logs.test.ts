import { BerthClient } from "../../../infra/index.ts";
import { ControlPlane } from "../../support/control-plane.ts";

test("logs say when earlier attempts are left out, and only then", async () => {
  const plane = await ControlPlane.with();
  const client = new BerthClient({
    config: { tenant: "lab" },
    store: plane.store,
    bucket: { list: async () => [] },
  });
  const notices = async () => {
    const told = [];
    for await (const chunk of client.logs("j", { onNotice: (message) => told.push(message) }))
      told.push(chunk);
    return told;
  };
  await plane.submit("j", { requeue: true });
  expect(await notices()).toEqual([]);
  await plane.end(plane.latest("j"), { cause: "lost", exitCode: null });
  expect(await notices()).toEqual([expect.stringMatching(/^this is attempt 2 of job j; .* is not shown$/)]);
  await plane.operate("Drain Host", { host: "a", reason: "repair" });
  await plane.end(plane.latest("j"), { cause: "lost", exitCode: null });
  expect(await notices()).toEqual([expect.stringMatching(/^job j has no attempt in place; /)]);
});
