import { BurstFile, burstSettingsOf } from "../../../infra/admin/burst-settings.ts";
import { parseDocument } from "../../../shared/document/parse.ts";
import { validateDocument } from "../../../shared/document/validate.ts";

const TYPE = "{group: a, cpus: 2, memory: 4G}";

async function read(text, cluster = "local") {
  const document = await parseDocument(Buffer.from(text), "burst.yaml");
  return burstSettingsOf(validateDocument(BurstFile, document), cluster, 0);
}

test("sizes and durations are read, and the cluster supplies its provider", async () => {
  expect(await read(`\ufeffmaxInstances: 3\r\nafter: 90s\r\ntypes: [${TYPE}]\r\n`)).toMatchObject({
    provider: "local",
    sender: "host.{host}",
    afterMs: 90_000,
    types: [{ group: "a", shape: { cpus: 2, memoryBytes: 2 ** 32 } }],
  });
});

test.each([
  [`types: [${TYPE}]`, /maxInstances/],
  [`maxInstances: 1\ntypes: [${TYPE}, ${TYPE}]`, /line 2: types\[1\]\.group: .*earlier type/],
  [`maxInstances: 1\nmaxHourlyCost: 5\ntypes: [${TYPE}]`, /hourlyCost.*is needed/],
  ["maxInstances: 1\ntypes: [{group: a, cpus: 1, memory: 1G, gpus: 1}]", /gpuModel.*is needed/],
  [`maxInstances: 1\nsender: "AROA:*"\ntypes: [${TYPE}]`, /must end in \{host\}/],
  [`maxInstances: 1\nprovider: auto-scaling\ntypes: [${TYPE}]`, /a local cluster has no provider/],
])("%j is refused", (text, message) => expect(read(text)).rejects.toThrow(message));

test("a deployed cluster must be told whom to believe", () =>
  expect(read(`maxInstances: 1\ntypes: [${TYPE}]`, "deployed")).rejects.toThrow(/sender: is needed/));
