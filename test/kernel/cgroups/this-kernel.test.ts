import { inspectCgroups } from "../../../edge-agent/cgroups/index.ts";
import { CgroupSettings } from "../../../events/agent-config/cgroups.ts";
import { describeUnless } from "../../support/requires.ts";
import { compiledProbe, compilerMissing } from "./probe.ts";
import { anywhere, runScenario } from "./scenarios.ts";

const { version, capabilities, allowance } = inspectCgroups(CgroupSettings.parse({}));
const lacking = capabilities.find(({ name, missing }) => missing && name !== "hugepages");
const missing =
  (lacking && `${lacking.name}: ${lacking.missing}`) ||
  (allowance.cpus.length < 2 && "needs two CPUs") ||
  compilerMissing;

describeUnless(missing)(`cgroups on this kernel (${version})`, () => {
  const probe = compiledProbe();
  test.each(Object.keys(anywhere))("%s", (name) => runScenario(name, { probe: probe.path }));
});
