import fc from "fast-check";
import { deviceAccess } from "../../../edge-agent/devices/access.ts";
import { deviceEnvironment } from "../../../edge-agent/devices/environment.ts";
import { characterDevice } from "../../../edge-agent/devices/nodes.ts";
import { formatRule, parseRule } from "../../../edge-agent/devices/rules.ts";
import { AllowEntry } from "../../../events/agent-config/devices.ts";
import { Topology } from "../../../shared/topology.ts";
import { allocationOf } from "../cgroups/samples.ts";

const gpu = (uuid, minor, mig = []) => ({ uuid, minor, model: "", memoryBytes: null, mig });
const holding = (...uuids) => ({ gpus: uuids.map((uuid) => ({ uuid, milli: 250 })) });

function access({ gpus = [], named = [], enabled = true, allow = null, ...allocation }) {
  const nodes = { named: new Map(named), drm: new Map(), caps: new Map(), phis: new Map() };
  return deviceAccess(
    allocationOf(allocation.holds),
    Topology.parse({ cpus: [], nodes: [], gpus }),
    { enabled, allow },
    nodes,
  );
}
const denied = ({ policy }) => policy.rules.map(formatRule);

test("a host with no accelerator and no allow list needs no rules", () => {
  expect(access({})).toEqual({ policy: null, unenforced: [] });
});

test("a pretend GPU opens no more than having no GPU does", () => {
  const host = { gpus: [gpu("GPU-0", 0)], named: [["nvidiactl", characterDevice(195, 255)]] };
  for (const allow of [null, []]) {
    expect(access({ ...host, allow, holds: holding("PRETEND-GPU-1fb123-0") })).toEqual({
      policy: access({ ...host, allow }).policy,
      unenforced: ["gpus: they are pretend, so no program can compute on them"],
    });
  }
});

test("GPUs that discovery missed are closed all the same", () => {
  expect(denied(access({ named: [["nvidiactl", characterDevice(195, 255)]] }))).toContain("c 195:0 rwm");
});

test("a GPU of unknown minor stays usable, and the job is told what that leaves open", () => {
  const result = access({ gpus: [gpu("GPU-a", null), gpu("GPU-b", 3)], holds: holding("GPU-a") });
  expect(denied(result)).toEqual(["c 195:3 rwm"]);
  expect(result.unenforced).toEqual([expect.stringContaining("GPU-a is unknown")]);
});

test("a MIG device whose capabilities are not listed is reported", () => {
  const mig = { uuid: "MIG-GPU-a/1/0", profile: null, memoryBytes: null, gpuInstance: 1, computeInstance: 0 };
  const result = access({ gpus: [gpu("GPU-a", 2, [mig])], holds: { mig: [mig.uuid] } });
  expect(denied(result)).not.toContain("c 195:2 rwm");
  expect(result.unenforced).toEqual([expect.stringContaining("does not list gpu2/gi1/access")]);
});

test("an allow list that opens every GPU is reported, and one that only makes nodes is not", () => {
  const gpus = [gpu("GPU-a", 0)];
  expect(access({ gpus, allow: ["c *:* rwm"] }).unenforced).toEqual([expect.stringContaining('"c *:* rwm"')]);
  expect(access({ gpus, allow: ["c *:* m", "b *:* rwm"] }).unenforced).toEqual([]);
});

test("turning devices off on a GPU host is reported", () => {
  expect(access({ gpus: [gpu("GPU-a", 0)], enabled: false })).toEqual({
    policy: null,
    unenforced: ["devices: turned off in this host's config"],
  });
});

test.each([
  [{}, { CUDA_VISIBLE_DEVICES: "" }],
  [holding("GPU-a", "GPU-b"), { CUDA_VISIBLE_DEVICES: "GPU-a,GPU-b", CUDA_DEVICE_ORDER: "PCI_BUS_ID" }],
  [{ mig: ["MIG-x"] }, { CUDA_VISIBLE_DEVICES: "MIG-x", CUDA_DEVICE_ORDER: "PCI_BUS_ID" }],
  [{ phis: [0, 2] }, { CUDA_VISIBLE_DEVICES: "", OFFLOAD_DEVICES: "0,2" }],
])("the variables for %j", (wishes, variables) => {
  expect(deviceEnvironment(allocationOf(wishes))).toEqual(variables);
});

test.each([
  ["c 1:3"],
  ["x 1:3 r"],
  ["c 1:3 rx"],
  [["../etc/passwd", "r"]],
  [["null", "rwm", "3"]],
  [["null"]],
])("the allow list refuses %j", (entry) => expect(AllowEntry.safeParse(entry).success).toBe(false));

test("any rule that the config accepts reads back as it is written for the kernel", () => {
  const field = fc.constantFrom("*", "0", "007", "195", "-1", "", "1e3", "99999999999");
  const text = fc
    .tuple(
      fc.constantFrom("a", "b", "c", " c", "C"),
      field,
      field,
      fc.constantFrom("r", "rwm", "mw ", "", "rwmx"),
    )
    .map(([type, major, minor, letters]) => `${type} ${major}:${minor} ${letters}`)
    .filter((rule) => AllowEntry.safeParse(rule).success);
  const check = (rule) => expect(parseRule(rule).map(formatRule).flatMap(parseRule)).toEqual(parseRule(rule));
  fc.assert(fc.property(text, check), { seed: 1 });
});
