import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parsePretendGpus, parsePretendHosts, settingsFrom } from "../../../infra/local/host-flags.ts";

test.each([
  ["4", { gpus: 4, gpuModel: "A100" }],
  ["H100:16", { gpus: 16, gpuModel: "H100" }],
  ["RTX 4090:1", { gpus: 1, gpuModel: "RTX 4090" }],
])("--pretend-gpus %s", (text, hardware) => expect(parsePretendGpus(text)).toEqual(hardware));

test.each(["", "0", "17", "-1", "0.5", "A100", "A100:", "8:A100"])("--pretend-gpus %j has no count", (text) =>
  expect(() => parsePretendGpus(text)).toThrow(/from 1 to 16; write COUNT or MODEL:COUNT/),
);

test.each([":4", "A100,H100:4", "gpu:A100:4", "A\u001b[2J:4", `${"A".repeat(41)}:4`])(
  "--pretend-gpus %j has a bad model",
  (text) => expect(() => parsePretendGpus(text)).toThrow("the GPU model must be"),
);

test.each(["", "17", "-1", "1.5", "two"])("--pretend-hosts %j is refused", (text) =>
  expect(() => parsePretendHosts(text)).toThrow("from 1 to 16, or 0 to remove them"),
);

describe("--config cannot change whether a host is pretend", () => {
  const folder = mkdtempSync(join(tmpdir(), "berth-test-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  function read(settings) {
    writeFileSync(join(folder, "agent.json"), JSON.stringify(settings));
    return settingsFrom({ config: join(folder, "agent.json") });
  }

  test.each([{ pretend: {} }, { overrides: [{ set: { pretend: { gpus: 2 } } }] }])(
    "%j is refused",
    (settings) => expect(read(settings)).rejects.toThrow("use --pretend-gpus"),
  );

  test("a null is dropped", async () => {
    expect(await read({ pretend: null, overrides: [{ set: { pretend: null } }] })).toEqual({
      overrides: [{ set: {} }],
    });
  });
});
