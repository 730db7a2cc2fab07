import { nameOf } from "../../events/job-spec.ts";
import type { HelperSetup } from "../../events/step-helper.ts";
import type { JobHost } from "../../events/step-plan.ts";
import { gpuCount, memoryLimitBytes } from "../../shared/allocation.ts";
import { formatIdList } from "../../shared/id-list.ts";
import { computeInstances } from "../../shared/mig.ts";
import { bootId } from "../../shared/system/proc.ts";
import { jobVariables } from "../launch/environment.ts";
import { asLimitedUser } from "../launch/launcher.ts";
import { requireEnvironment } from "../launch/secrets.ts";
import { tool } from "../launch/tools.ts";
import { ownUid } from "../launch/unix-users.ts";
import type { LinuxMember } from "../machine/linux-member.ts";
import { environmentOf, rlimitsOf } from "../machine/starting.ts";

const JOIN_CGROUP = 'while [ "$1" != -- ]; do echo 0 >"$1" || exit; shift; done; shift; exec "$@"';
/** These are Berth's own, though they are not among the variables that describe the job. */
const HOST_PATHS = ["BERTH_TMPDIR", "BERTH_COMMANDS", "BERTH_NODEJS"];

function hostsOf({ command, allocation }: LinuxMember): JobHost[] {
  const own = {
    cpus: allocation.cpus.length,
    gpus: gpuCount(allocation),
    memoryBytes: memoryLimitBytes(allocation),
  };
  return command.peers.map(({ host, ...peer }, member) => {
    const { cpus, gpus = 0, memoryBytes = null } = member === command.ref.member ? own : peer;
    return { ...peer, name: host, cpus: Math.max(1, cpus), gpus, memoryBytes };
  });
}

/** One name for each GPU that a step may be given. That of a MIG instance lists all of its compute instances. */
function gpuNames({ allocation, location }: LinuxMember, visible = ""): string[] {
  const instances = allocation.mig.map((id) => computeInstances([id], location.hostGpus).join(","));
  return [...visible.split(",").slice(0, allocation.gpus.length), ...instances];
}

export async function helperSetupOf(member: LinuxMember): Promise<HelperSetup> {
  const { command, allocation, context, affinity } = member;
  const { ref, spec, batch } = command;
  const { unixUser, workingDirectory } = member.setup;
  requireEnvironment(command);
  const own = jobVariables({ ...command, allocation }, member.location);
  const env = { ...(await environmentOf(member)), ...own };
  const variables = {
    ...own,
    ...Object.fromEntries(Object.entries(env).filter(([name]) => HOST_PATHS.includes(name))),
  };
  const { cpus } = context.inspector.topology;
  return {
    ref,
    allocation: {
      ...{ jobId: ref.jobId, number: command.number ?? null, attempt: ref.attempt },
      ...{ name: nameOf(spec), user: spec.user, tasks: batch?.tasks ?? {}, hosts: hostsOf(member) },
    },
    details: {
      cpus: allocation.cpus.flatMap((id) => cpus.find((cpu) => cpu.id === id) ?? []),
      gpus: gpuNames(member, variables.CUDA_VISIBLE_DEVICES),
      variables,
      workingDirectory,
      shell: unixUser.shell,
      machine: bootId(),
    },
    user: unixUser,
    confine: [
      ...["/bin/sh", "-c", JOIN_CGROUP, "sh", ...member.joinFiles, "--"],
      ...(affinity?.length ? [tool("taskset"), "-c", formatIdList(affinity)] : []),
      ...asLimitedUser({ ...rlimitsOf(member), unixUser }),
    ],
    perl: tool("perl"),
    umask: command.shell?.umask ?? (ownUid === 0 ? 0o22 : process.umask()).toString(8).padStart(4, "0"),
    env,
    bindsCpus: !context.config.pretend,
    oomFile: member.oomCounter,
    allowsOomKills: command.spec.allowOomKills,
  };
}
