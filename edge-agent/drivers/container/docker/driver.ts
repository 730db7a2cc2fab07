import * as fs from "node:fs";
import { release } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { AgentSettings } from "../../../../events/agent-config/schema.ts";
import type { Container, Rlimits } from "../../../../events/job-spec.ts";
import { codeOf, messageOf } from "../../../../shared/input-error.ts";
import { findProgram, findSystemProgram, SYSTEM_PATH } from "../../../../shared/system/find-program.ts";
import { readStat } from "../../../../shared/system/proc.ts";
import { MINUTE_MS, SECOND_MS } from "../../../../shared/units.ts";
import { containerGpuDevices, isAmdGpu, realGpuIds } from "../../../devices/gpu-ids.ts";
import { runTool } from "../../../launch/tools.ts";
import { ownUid } from "../../../launch/unix-users.ts";
import { type DriverJob, type Launch, type Probe, StartFailure } from "../../driver.ts";
import { describeFailure, notInstalled } from "../../tool.ts";
import * as shared from "../engine-driver.ts";
import { containerName, dockerDirectory } from "../names.ts";
import { isAtLeast } from "../version.ts";
import { type Docker, DockerRefusal, dockerAt, ifAbsent } from "./api.ts";
import {
  frontEndLaunch,
  type Gate,
  gateScript,
  gateVariables,
  JOB_PIPES,
  newGate,
  OPENING_PIPE,
} from "./gate.ts";
import { type Image, resolveImage } from "./images.ts";
import { prepareMounts } from "./mounts.ts";
import { holdTo, rightsOf } from "./rights.ts";

type Settings = AgentSettings["container"];

const GPU_HOOK = { program: "nvidia-container-runtime-hook", packages: "nvidia-container-toolkit" };
/** This kernel brought `mount_setattr`. */
const FIRST_KERNEL = "5.12";

/** The path of the gate's shell. It runs among the image's files, so it can use no library. */
function staticBusybox({ busybox }: Settings): string {
  const path = findProgram(busybox);
  const packages = "busybox-static (busybox on RPM systems)";
  if (!path) throw new Error(notInstalled({ program: busybox, packages }));
  if (fs.readFileSync(path).subarray(0, 4096).includes("/ld-"))
    throw new Error(`${path} is not linked statically; install the package ${packages}`);
  return fs.realpathSync(path);
}

async function probe(docker: Docker, settings: Settings): Promise<Probe> {
  if (ownUid !== 0) throw new Error("only an agent that runs as root can confine Docker's containers");
  if (!isAtLeast(release(), FIRST_KERNEL))
    throw new Error(`jobs in Docker need Linux ${FIRST_KERNEL} or later, and this is ${release()}`);
  staticBusybox(settings);
  const answer = await docker("GET", "/version", { timeoutMs: 20 * SECOND_MS });
  const { Version } = z.object({ Version: z.string() }).parse(JSON.parse(answer));
  const withoutGpus = findSystemProgram(GPU_HOOK.program) ? undefined : notInstalled(GPU_HOOK);
  return { available: true, version: `Docker ${Version}`, withoutGpus };
}

const gateShellOf = ({ agentDirectory }: DriverJob) => `${agentDirectory}/busybox`;

async function makeGateFiles(job: DriverJob, gate: Gate, busybox: string): Promise<void> {
  // The kernel hides a process from its own user if that user may not read its program. Otherwise the user's other
  // jobs could reach into the container, through /proc, before it has been made safe.
  fs.copyFileSync(busybox, gateShellOf(job));
  fs.chmodSync(gateShellOf(job), 0o111);
  const directory = dockerDirectory(job);
  const { uid, gid } = job.unixUser;
  fs.rmSync(directory, { recursive: true, force: true });
  fs.mkdirSync(directory);
  fs.chmodSync(directory, 0o755);
  fs.writeFileSync(`${directory}/busybox`, "");
  fs.writeFileSync(`${directory}/gate`, gateScript(gate));
  fs.chmodSync(`${directory}/gate`, 0o644);
  const [opening = "", ...pipes] = [OPENING_PIPE, ...JOB_PIPES].map((name) => `${directory}/${name}`);
  const made = await runTool(["mkfifo", "-m", "600", opening, ...pipes], { timeoutMs: MINUTE_MS });
  if (made.exitCode !== 0) throw new Error(describeFailure("mkfifo", made));
  for (const pipe of pipes) fs.chownSync(pipe, uid, gid);
  fs.chownSync(opening, ownUid, gid);
  fs.chmodSync(opening, 0o640);
}

/** The daemon sets no limits, since the container is about to leave the daemon's cgroup for the job's. */
function creation(job: DriverJob, gate: Gate, image: Image, command: string[], groups: string[]) {
  const { ref, allocation } = job.command;
  const gpus = realGpuIds(allocation).filter((id) => !isAmdGpu(id));
  const amdDevices = containerGpuDevices(allocation, job.hostGpus).filter((name) => name.startsWith("/"));
  const bind = (Source: string, Target: string) => ({ Type: "bind", Source, Target, ReadOnly: true });
  return {
    Image: image.Id,
    Entrypoint: gate.command,
    Env: gateVariables(Object.keys(environmentOf(image)), gpus.length > 0),
    // The gate ignores these words. They are for those who list the containers.
    Cmd: command,
    User: `${job.unixUser.uid}:${job.unixUser.gid}`,
    WorkingDir: "/",
    StopSignal: "SIGTERM",
    // The daemon would run an image's health check outside the job's limits.
    Healthcheck: { Test: ["NONE"] },
    Labels: { "berth.tenant": ref.tenant, "berth.job": ref.jobId },
    HostConfig: {
      Init: false,
      AutoRemove: true,
      GroupAdd: groups,
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges", "label=disable"],
      NetworkMode: "host",
      UsernsMode: "host",
      CgroupnsMode: "host",
      IpcMode: "private",
      ShmSize: shared.sharedMemoryBytes(job),
      LogConfig: { Type: "none" },
      Mounts: [bind(dockerDirectory(job), gate.directory), bind(gateShellOf(job), gate.shell)],
      Devices: [...shared.deviceDirectories(), ...amdDevices].map((path) => ({
        PathOnHost: path,
        PathInContainer: path,
        CgroupPermissions: "rw",
      })),
      DeviceRequests: gpus.length > 0 ? [{ Driver: "nvidia", DeviceIDs: gpus, Capabilities: [["gpu"]] }] : [],
    },
  };
}

/** Opens the writing end of the gate's pipe, which is possible only once the gate is waiting at the other. */
async function reachGate(job: DriverJob, gatePid: number, stopped: AbortSignal): Promise<number> {
  const { O_WRONLY, O_NONBLOCK } = fs.constants;
  for (const deadline = Date.now() + MINUTE_MS; Date.now() < deadline && readStat(gatePid); await sleep(10)) {
    stopped.throwIfAborted();
    try {
      return fs.openSync(`${dockerDirectory(job)}/${OPENING_PIPE}`, O_WRONLY | O_NONBLOCK);
    } catch (error) {
      if (codeOf(error) !== "ENXIO") throw error;
    }
  }
  throw new StartFailure("unknown", "Docker started the container, but busybox did not run in it");
}

async function remove(docker: Docker, job: DriverJob): Promise<void> {
  const path = `/containers/${containerName(job)}`;
  const query: [string, string][] = [
    ["force", "1"],
    ["v", "1"],
  ];
  for (const deadline = Date.now() + MINUTE_MS; ; await sleep(100)) {
    try {
      return void (await docker("DELETE", path, { query }).catch(ifAbsent));
    } catch (error) {
      // The daemon refuses while it is removing the container by itself.
      if (!(error instanceof DockerRefusal) || Date.now() > deadline) throw error;
    }
  }
}

/** Returns the pid of the gate, which is the container's only process. */
async function start(docker: Docker, job: DriverJob, body: object): Promise<number> {
  const name = containerName(job);
  await docker("POST", "/containers/create", { query: [["name", name]], body });
  await docker("POST", `/containers/${name}/start`);
  const answer = await docker("GET", `/containers/${name}/json`);
  return z.object({ State: z.object({ Pid: z.int() }) }).parse(JSON.parse(answer)).State.Pid;
}

function environmentOf({ Config }: Image): Record<string, string> {
  return { PATH: SYSTEM_PATH, ...Object.fromEntries(shared.variablesIn(Config.Env)) };
}

/**
 * Runs a job's container under the host's Docker daemon, as the job's user with no capabilities, and in the job's
 * cgroup. Only the agent talks to the daemon.
 */
export function dockerDriver(settings: Settings, hostRlimits: Rlimits): shared.EngineDriver {
  const docker = dockerAt(settings.dockerSocket);

  async function prepare(job: DriverJob, container: Container, launch: Launch, stopped: AbortSignal) {
    const { ref, shell } = job.command;
    if (job.cgroupJoinFiles.length === 0)
      throw new StartFailure(
        "host",
        "this host's jobs have no cgroups, so a Docker container would have no limits",
      );
    const [mounts, directory] = [shared.mountsOf(job, container, launch), shared.workingDirectoryOf(job)];
    const image = await resolveImage(docker, ref.tenant, container.image, stopped);
    const { Entrypoint, Cmd, WorkingDir } = image.Config;
    const command = launch.steps.length > 0 ? shared.commandOf(job, launch) : (Cmd ?? []);
    const argv = [...((shared.usesEntrypoint(job) && Entrypoint) || []), ...command];
    if (argv.length === 0)
      throw new StartFailure("user", `the image ${container.image} has no command of its own; give one`);
    const rights = await rightsOf(job, hostRlimits);
    // A start that a crash cut short may have left a container.
    if (fs.existsSync(dockerDirectory(job))) await remove(docker, job);
    const gate = newGate();
    await makeGateFiles(job, gate, staticBusybox(settings));
    const gatePid = await start(docker, job, creation(job, gate, image, command, rights.groups));
    const opening = await reachGate(job, gatePid, stopped);
    try {
      await job.takeIn(gatePid);
      await holdTo(job, rights, gatePid);
      await prepareMounts(gatePid, job.unixUser, rights.groups, mounts);
      fs.writeSync(opening, "\n");
    } finally {
      fs.closeSync(opening);
    }
    return frontEndLaunch(dockerDirectory(job), gate, {
      argv,
      env: { ...environmentOf(image), ...Object.fromEntries(shared.variablesOf(job, launch)) },
      directory: directory ?? (WorkingDir || "/"),
      umask: shell?.umask,
    });
  }

  return {
    probe: () =>
      probe(docker, settings).catch((error) => ({
        available: false,
        reason: messageOf(error),
        unsuitable: true,
      })),
    prepare: (...args) =>
      prepare(...args).catch((error) => {
        if (error instanceof StartFailure) throw error;
        // The daemon may refuse for a fault of the image's, which must not count against the host.
        throw new StartFailure(error instanceof DockerRefusal ? "unknown" : "host", messageOf(error));
      }),
    async cleanUp(job) {
      fs.rmSync(gateShellOf(job), { force: true });
      await remove(docker, job);
    },
  };
}
