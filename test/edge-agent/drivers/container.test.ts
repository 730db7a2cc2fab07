import fc from "fast-check";
import { whyNoGpus } from "../../../edge-agent/drivers/container/cdi.ts";
import { containerDriver } from "../../../edge-agent/drivers/container/container.ts";
import { tenantImage } from "../../../edge-agent/drivers/container/names.ts";
import { containerLaunch } from "../../../edge-agent/drivers/container/run-command.ts";
import { JobSpec } from "../../../events/job-spec.ts";
import { podmanMissing } from "../../e2e/podman-store.ts";
import { describeUnless } from "../../support/requires.ts";
import { commandFor, operate } from "../operations/operate.ts";

function jobOf(fields = {}, allocation = {}) {
  const spec = JobSpec.parse({ user: "u", container: { image: "box" }, ...fields });
  const ref = { tenant: "a", jobId: "j", attempt: 1, member: 0 };
  const command = { spec, ref, allocation: { memory: [], gpus: [], mig: [], ...allocation } };
  return {
    key: "a.j.1.0",
    command,
    unixUser: { uid: 1234 },
    directory: "/jobs/a",
    workingDirectory: "/home/u",
    whilePaused: (work) => work(),
  };
}

function launchOf(job, env = {}) {
  const engine = { command: ["podman"], runtime: "crun" };
  const plan = {
    engine,
    job,
    container: job.command.spec.container,
    image: "ID",
    engineEnv: { HOME: "/home/u" },
    cgroupV2: true,
    rlimits: {},
    devices: [],
  };
  return containerLaunch(plan, { steps: [], env });
}

test("a missing podman is named with its package", async () => {
  expect(await containerDriver({ podman: "/nonexistent/podman" }).probe()).toEqual({
    available: false,
    reason: expect.stringContaining("package podman"),
  });
});

test("a container gets its GPUs and MIG devices by id", () => {
  const [argv] = launchOf(jobOf({}, { gpus: [{ uuid: "GPU-1", milli: 1000 }], mig: ["MIG-2"] })).steps;
  expect(argv.filter((word) => word.startsWith("--device"))).toEqual([
    "--device=nvidia.com/gpu=GPU-1",
    "--device=nvidia.com/gpu=MIG-2",
  ]);
});

const yaml = (version) => ({
  path: "/etc/cdi/nvidia.yaml",
  text: `---\ncdiVersion: ${version}\nkind: nvidia.com/gpu\ndevices:\n- name: GPU-1\n`,
});
const json = (cdiVersion) => ({ path: "/etc/cdi/n.json", text: JSON.stringify({ kind: "x", cdiVersion }) });

test.each([
  ["3.4.4", [yaml("0.5.0")], /^podman 3.4.4 cannot pass on GPUs; install podman 4.1/],
  ["4.2.0", [yaml("0.5.0")], /podman 4.2.0 cannot read; install podman 4.3/],
  ["4.2.0", [yaml("0.4.0")], /^none$/],
  ["5.6.0", [yaml("1.1.0")], /version 1.1.0/],
  ["4.3.1", [], /no description.*nvidia-ctk cdi generate/],
  ["4.3.1", [yaml("0.6.0")], /^\/etc\/cdi\/nvidia.yaml is in version 0.6.0.*podman 4.6 or later/],
  ["4.9.3", [yaml('"0.7.0"')], /podman 4.9.3 cannot read; install podman 5.1/],
  ["4.9.3", [json("0.7.0")], /version 0.7.0/],
  ["4.3.1", [yaml("0.5.0")], /^none$/],
  ["4.9.3", [json("0.7.0"), yaml("0.6.0")], /^none$/],
  ["5.10.0-dev", [yaml("1.0.0")], /^none$/],
])("podman %s and its CDI files decide whether containers can have GPUs (%#)", (version, files, why) => {
  expect(whyNoGpus(`podman version ${version}`, files) ?? "none").toMatch(why);
});

test("a GPU that the CDI file does not name is the host's fault, with the fix", () => {
  expect(whyNoGpus("4.3.1", [yaml("0.5.0")], ["GPU-1"])).toBeUndefined();
  expect(whyNoGpus("4.3.1", [yaml("0.5.0")], ["GPU-1", "GPU-2"])).toMatch(/names GPU-2; run: nvidia-ctk/);
});

test("a Docker daemon that is not there is named, and the host offers no containers", async () => {
  const settings = { engine: "docker", dockerSocket: "/nonexistent/docker.sock", busybox: "busybox" };
  expect(await containerDriver(settings).probe()).toMatchObject({
    available: false,
    unsuitable: true,
    reason: expect.stringMatching(/daemon at \/nonexistent\/docker.sock: ENOENT|runs as root|busybox/),
  });
});

test("podman is not asked for a pretend GPU", () => {
  const [argv] = launchOf(jobOf({}, { gpus: [{ uuid: "PRETEND-GPU-1fb123-0", milli: 1000 }] })).steps;
  expect(argv.filter((word) => word.startsWith("--device"))).toEqual([]);
});

test("no secret is in podman's arguments, and the host's PATH stays out of the image", () => {
  const job = jobOf({
    secrets: { TOKEN: { store: "ssm", name: "t" }, XDG_KEY: { store: "ssm", name: "k" } },
  });
  const { steps, env } = launchOf(job, { TOKEN: "hunter2", XDG_KEY: "hunter3", PATH: "/host" });
  expect(steps[0].filter((word) => word.startsWith("--env"))).toEqual(["--env=TOKEN", "--env=XDG_KEY"]);
  expect(env).toEqual({ HOME: "/home/u", TOKEN: "hunter2", XDG_KEY: "hunter3" });
});

test("a variable is in podman's arguments only if podman would obey it", () => {
  const keys = { STORAGE_ACCOUNT_KEY: "a", CONTAINER_REGISTRY_PASSWORD: "b", LD_SDK_KEY: "c", XDG_KEY: "d" };
  const { steps, env } = launchOf(jobOf(), { ...keys, LD_PRELOAD: "/lib/x.so" });
  expect(steps[0].filter((word) => /^--env=.*=/.test(word))).toEqual(["--env=LD_PRELOAD=/lib/x.so"]);
  expect(env).toEqual({ HOME: "/home/u", ...keys });
});

test("a mount cannot carry podman's options", () => {
  const job = jobOf({ container: { image: "box", mounts: [{ source: "/data", target: "/data:U" }] } });
  expect(() => launchOf(job)).toThrow("no colon");
});

test("no two tenants' images share a name", () => {
  const tenant = fc.constantFrom("a", "A", "b", "a-b", "a_b", "41", "berth-a");
  const image = fc.string({
    unit: fc.constantFrom("x", ".berth-a", ".berth_41", "-b", "/", "localhost/"),
    minLength: 1,
    maxLength: 3,
  });
  fc.assert(
    fc.property(
      tenant,
      image,
      tenant,
      image,
      (one, first, other, second) => one === other || tenantImage(one, first) !== tenantImage(other, second),
    ),
    { seed: 1, numRuns: 5000 },
  );
});

describeUnless(podmanMissing)("commit", () => {
  test("a tenant can commit only its own job's container", async () => {
    const calls = [];
    const job = {
      ...jobOf({ env: { KEY: "mine", LANG: "mine" }, secrets: { TOKEN: { store: "ssm", name: "t" } } }),
      pids: () => [],
      async runAsUser(argv) {
        calls.push(argv);
        const listed = [
          { Id: "ab", Names: ["berth-a.j.1.0"], Image: "box", ImageID: "cd", State: "running" },
        ];
        const variables = argv.includes("cd")
          ? { Env: ["KEPT=1", "LANG=C"] }
          : {
              Env: ["TOKEN=hunter2", "KEPT=1", "KEY=mine", "LANG=mine", "container=podman"],
              CreateCommand: ["podman", "run", "--env=TOKEN", "--env=KEY", "--env=LANG", "box"],
            };
        return {
          exitCode: 0,
          stderr: "",
          stdout: JSON.stringify(argv.includes("ps") ? listed : variables),
        };
      },
    };
    const commit = (tenant, container) =>
      operate(
        commandFor(
          { kind: "commit-container", container, image: "box" },
          { byOperator: false, ref: { tenant, requestId: "r" } },
        ),
        {},
        { jobs: () => [job] },
      );
    expect((await commit("b", { jobId: "j" })).ok).toBe(false);
    expect((await commit(null, { jobId: "j" })).ok).toBe(false);
    expect((await commit("a", { label: "berth.job" })).error).toContain("only an operator");
    expect(calls).toEqual([]);
    expect((await commit("a", { jobId: "j" })).ok).toBe(true);
    expect(calls.at(-1).slice(-6)).toEqual([
      "--pause=false",
      "--change=ENV TOKEN=",
      "--change=ENV KEY=",
      "--change=ENV LANG=C",
      "ab",
      "localhost/box.berth-a:latest",
    ]);
  });
});
