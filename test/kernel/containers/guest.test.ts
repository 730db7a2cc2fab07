import { join } from "node:path";
import { findProgram } from "../../../shared/system/find-program.ts";
import { MiB } from "../../../shared/units.ts";
import { podmanMissing } from "../../e2e/podman-store.ts";
import { bootGuest, GUEST_TIMEOUT_MS, guestMissing } from "../../support/guest.ts";
import { describeUnless, projectRoot } from "../../support/requires.ts";

const gpu = (index) => ({
  name: `GPU-${index}`,
  containerEdits: { deviceNodes: [{ path: `/dev/nvidia${index}` }] },
});
const CDI = JSON.stringify({ cdiVersion: "0.5.0", kind: "nvidia.com/gpu", devices: [gpu(0), gpu(1)] });

const SET_UP = `
  echo alice:100000:65536 | tee /etc/subuid >/etc/subgid
  chmod u+s /usr/bin/newuidmap /usr/bin/newgidmap
  mkdir -p /etc/cdi /image/bin; echo '${CDI}' >/etc/cdi/nvidia.json; : >/etc/resolv.conf
  mknod -m 666 /dev/nvidia0 c 1 3; mknod -m 666 /dev/nvidia1 c 1 5
  cp /usr/bin/busybox /image/bin; ln -s busybox /image/bin/sh; tar -C /image -cf /tmp/image.tar .
  echo private >/tmp/roots; chmod 600 /tmp/roots
  env HOME=/home/alice USER=alice setpriv --reuid=1000 --regid=1000 --clear-groups podman import -q /tmp/image.tar box`;

describeUnless(guestMissing || podmanMissing || (!findProgram("crun") && "crun is not installed"))(
  "rootless podman with crun on cgroup v2",
  () => {
    let guest;
    beforeAll(async () => {
      guest = await bootGuest({
        programs: [
          "podman",
          "conmon",
          "crun",
          "catatonit",
          "newuidmap",
          "newgidmap",
          "/usr/libexec/podman/catatonit",
        ],
        files: { "/etc/containers/policy.json": "/etc/containers/policy.json" },
        bundles: { "/containers.mjs": join(projectRoot, "test/kernel/containers/in-guest.ts") },
      });
      await guest.sh(SET_UP);
    }, GUEST_TIMEOUT_MS);
    afterAll(() => guest?.stop());

    test(
      "a container stays in its job's cgroup, sees only its own GPU, and is not root on the host",
      async () => {
        const script = [
          "grep Cpus_allowed_list /proc/self/status",
          "echo /dev/nvidia*",
          "cat /host/roots 2>/dev/null",
          "touch /host/made",
          "dd if=/dev/zero of=/dev/null bs=120M count=1 2>/dev/null",
          "exit 7",
        ];
        const result = await guest.call("/containers.mjs", "runContainer", "alice", script.join("; "), [
          "GPU-1",
        ]);
        expect(result).toMatchObject({
          exitCode: 7,
          stderr: "",
          stdout: "Cpus_allowed_list:\t2-3\n/dev/nvidia1\n",
        });
        expect(result.peakBytes).toBeGreaterThan(120 * MiB);
        expect(await guest.sh("stat -c %u /tmp/made")).toBe("1000");
      },
      GUEST_TIMEOUT_MS,
    );
  },
);
