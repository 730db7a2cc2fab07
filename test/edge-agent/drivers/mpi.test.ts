import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { defaultSettings, memberSlots } from "../../../edge-agent/drivers/mpi/launch.ts";
import { mpiDriver } from "../../../edge-agent/drivers/mpi/mpi.ts";
import { parseRequests, readRequests } from "../../../edge-agent/drivers/mpi/remote-start.ts";
import { signalMpi } from "../../../edge-agent/drivers/mpi/signal.ts";
import { Spawn } from "../../../events/commands.ts";
import { JobSpec } from "../../../events/job-spec.ts";
import { eventually } from "../../support/cluster.ts";

const specOf = (fields) => JobSpec.parse({ user: "u", command: ["a"], mpi: {}, ...fields });

test("a missing mpirun is named with its package, and another MPI's is not offered", async () => {
  const probe = (mpirun) => mpiDriver({ mpirun, options: [] }).probe();
  expect(await probe("/nonexistent/mpirun")).toEqual({
    available: false,
    reason: expect.stringContaining("openmpi-bin"),
  });
  expect(await probe(process.execPath)).toEqual({
    available: false,
    unsuitable: true,
    reason: expect.stringContaining("needs Open MPI"),
  });
});

test("a lease on a job's requests does not hold the agent up", async () => {
  const directory = mkdtempSync(join(tmpdir(), "berth-lease-"));
  const file = join(directory, "mpi-requests");
  writeFileSync(file, "berth-member-1 orted\0");
  const job = { directory, command: { ref: { member: 0 }, peers: [{}, {}] } };
  // F_SETLEASE with F_WRLCK. An open that waited for the lease to lapse would go on to read the request.
  const lease =
    '$SIG{IO} = "IGNORE"; open F, "+<", $ARGV[0]; fcntl F, 1024, 1 or die $!; syswrite STDOUT, 1; sleep';
  const holder = spawn("perl", ["-e", lease, file]);
  try {
    await once(holder.stdout, "data");
    expect(readRequests(job)).toEqual([]);
    holder.kill();
    await once(holder, "exit");
    expect(readRequests(job)).toMatchObject([{ target: 1 }]);
  } finally {
    holder.kill();
    rmSync(directory, { recursive: true });
  }
});

test("a slot is a CPU, a core where cores were asked for, and at least one", () => {
  const select = [
    { count: 2, resources: { cpus: 2, cpuUnit: "core" } },
    { resources: { cpus: 3 } },
    { resources: { cpus: 0 } },
  ];
  expect(
    memberSlots(
      specOf({ select }),
      [4, 4, 3, 0].map((cpus) => ({ cpus })),
    ),
  ).toEqual([2, 2, 3, 1]);
});

test("only members on one machine are kept to loopback", () => {
  const interfaceOf = (...addresses) =>
    defaultSettings(
      specOf({}),
      addresses.map((address, index) => ({ host: `h${index}`, address })),
    ).OMPI_MCA_btl_tcp_if_include;
  expect([
    interfaceOf(null),
    interfaceOf("10.0.0.1", "10.0.0.1"),
    interfaceOf("127.0.0.1", "127.0.0.2"),
  ]).toEqual(["lo", "lo", "lo"]);
  expect([
    interfaceOf(null, null),
    interfaceOf("10.0.0.1", "10.0.0.2"),
    interfaceOf("10.0.0.1", "127.0.0.1"),
  ]).not.toContain("lo");
});

test("whatever a job writes, it asks for at most one process in each other member", () => {
  expect(parseRequests("berth-member-2 orted a\0berth-member-2 again\0berth-member-1 cut sh", 3)).toEqual([
    { target: 2, spawn: { id: "mpi-2", argv: ["/bin/sh", "-c", "orted a"] } },
  ]);
  const piece = fc.constantFrom(
    "\0berth-member-1 ",
    "\0berth-member-0 ",
    "\0berth-member-",
    "2",
    "9",
    " ",
    "\n",
    "x",
    "\0",
  );
  fc.assert(
    fc.property(fc.string({ unit: piece, maxLength: 30 }), (text) => {
      const requests = parseRequests(text, 3);
      expect(["", "1", "2", "1,2", "2,1"]).toContain(requests.map(({ target }) => target).join());
      for (const request of requests) Spawn.parse(request.spawn);
    }),
    { seed: 1, numRuns: 500 },
  );
});

describe("ending mpirun", () => {
  let job, child, heard;
  beforeEach(async () => {
    job = {
      directory: mkdtempSync(join(tmpdir(), "berth-mpi-test-")),
      command: { ref: { member: 0 }, spec: specOf({}) },
    };
    const script =
      'for (const s of ["SIGTERM", "SIGINT", "SIGUSR2"]) process.on(s, () => console.log(s)); console.log(); setTimeout(() => {}, 60000)';
    child = spawn(process.execPath, ["-e", script]);
    await once(child.stdout, "data");
    heard = "";
    child.stdout.on("data", (data) => {
      heard += data;
    });
  });
  afterEach(() => {
    child.kill("SIGKILL");
    rmSync(job.directory, { recursive: true });
  });

  const send = (signal, maybeSent = false) =>
    signalMpi(job, signal, { mainPid: child.pid, pids: [child.pid], maybeSent });
  async function heardSoFar() {
    await send("USR2");
    await eventually("USR2", () => heard.includes("USR2"));
    await new Promise((resolve) => setTimeout(resolve, 100));
    return heard.split("\n").filter((line) => /TERM|INT/.test(line));
  }

  test("one ending signal is sent, however many are asked for", async () => {
    await Promise.all([send("INT"), send("TERM")]);
    await send("TERM", true);
    expect(await heardSoFar()).toEqual(["SIGINT"]);
  });

  test("after a crash in mid-send, the TERM waits out mpirun's five seconds", async () => {
    writeFileSync(join(job.directory, "mpi-signalled"), "sending");
    const began = performance.now();
    await send("TERM", true);
    expect(performance.now() - began).toBeGreaterThan(5000);
    expect(await heardSoFar()).toEqual(["SIGTERM"]);
  });
});
