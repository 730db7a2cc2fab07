import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { inspectCgroups } from "../../../edge-agent/cgroups/index.ts";
import { CgroupSettings } from "../../../events/agent-config/cgroups.ts";
import { pathOf } from "../../support/guest/image.ts";
import { bootGuest, GUEST_TIMEOUT_MS, guestMissing } from "../../support/guest.ts";
import { describeUnless, projectRoot } from "../../support/requires.ts";
import { compiledProbe, compilerMissing } from "./probe.ts";
import { anywhere, inGuest } from "./scenarios.ts";

const source = (name) => join(projectRoot, "test/kernel/cgroups", name);
const tools = { probe: "/probe", opener: "/opener.mjs", disk: "/mnt" };

const here = inspectCgroups(CgroupSettings.parse({})).version;

for (const cgroups of ["v2", "v1"]) {
  // Emulation is slow, so what this machine's kernel has shown for its version is not shown again.
  const names = Object.keys(inGuest).filter((name) => cgroups !== here || !(name in anywhere));

  describeUnless(guestMissing || compilerMissing)(`cgroups in a ${cgroups} guest`, () => {
    const probe = compiledProbe();
    let guest;

    beforeAll(async () => {
      // The guest's own files are all memory; page cache needs a disk.
      const disk = join(probe.directory, "disk");
      execFileSync(pathOf("mkfs.ext4"), ["-q", disk, "128M"]);
      guest = await bootGuest({
        cgroups,
        memoryMiB: 1024,
        files: { [tools.probe]: probe.path },
        bundles: { "/scenarios.mjs": source("scenarios.ts"), [tools.opener]: source("opener.ts") },
        modules: ["virtio_blk"],
        qemuArgs: ["-drive", `file=${disk},if=virtio,format=raw,cache=unsafe`],
      });
      await guest.sh(`mount -t ext4 /dev/vda ${tools.disk}`);
    }, GUEST_TIMEOUT_MS);
    afterAll(() => guest?.stop());

    test.each(names)(
      "%s",
      async (name) => expect(await guest.call("/scenarios.mjs", "runScenario", name, tools)).toBe(cgroups),
      GUEST_TIMEOUT_MS,
    );
  });
}
