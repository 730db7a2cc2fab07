import type { Peer } from "../../../events/commands.ts";
import { chunksOf, type JobSpec, type Mpi } from "../../../events/job-spec.ts";
import { rankCounts, slotsOf } from "../../../shared/mpi-rules.ts";

/** mpirun knows members by these names and never resolves them, so two may share a host or an address. */
export const MEMBER_PREFIX = "berth-member-";

const SHARED_MEMORY = ["btl_vader", "btl_sm", "osc_sm", "osc_rdma"].map(
  (part) => `OMPI_MCA_${part}_backing_directory`,
);

/**
 * Every rank starts through this script, for two reasons. First, mpirun copies its MCA settings to all ranks,
 * but each member needs its own directory for shared memory, or members on one machine would collide. Second,
 * mpirun acts on `:` and `--mca` even among a program's arguments, so each argument gets an `x` that the
 * script removes.
 */
const RANK_SCRIPT = [
  `export ${[...SHARED_MEMORY, "OMPI_MCA_orte_tmpdir_base"].map((name) => `${name}="$BERTH_MPI_SCRATCH"`).join(" ")}`,
  // biome-ignore lint/suspicious/noTemplateCurlyInString: the shell expands it
  'for word; do shift; set -- "$@" "${word#x}"; done',
  'exec "$@"',
].join("; ");

/** One slot for each CPU, or for each core of a job that asked for cores. */
export function memberSlots(spec: JobSpec, peers: readonly Peer[]): number[] {
  const shapes = chunksOf(spec).flatMap(({ count, resources }) =>
    Array.from({ length: count }, () => resources),
  );
  return peers.map(({ cpus }, member) => {
    const shape = shapes[member];
    return slotsOf(shape?.cpuUnit === "core" && !spec.constraints.wholeHost ? shape.cpus : cpus);
  });
}

export function hostfile(slots: readonly number[]): string {
  return slots
    .map((count, member) => `${member === 0 ? "localhost" : MEMBER_PREFIX + member} slots=${count}\n`)
    .join("");
}

function onOneMachine(peers: readonly Peer[]): boolean {
  const machines = peers.map(({ host, address }) =>
    address?.match(/^(127\.|::1$|localhost$)/) ? "" : (address ?? host),
  );
  return new Set(machines).size === 1;
}

/** As variables these are only defaults: the job's own variables and mpirun's options both override them. */
export function defaultSettings(spec: JobSpec, peers: readonly Peer[]): Record<string, string> {
  const shared = chunksOf(spec).some(({ resources }) => resources.cpus === 0);
  return {
    // The cgroup already confines the ranks, and mpirun assumes that like hosts offer the same CPU ids.
    OMPI_MCA_hwloc_base_binding_policy: "none",
    OMPI_MCA_rmaps_base_mapping_policy: "slot",
    ...(shared && { OMPI_MCA_rmaps_base_oversubscribe: "1", OMPI_MCA_mpi_yield_when_idle: "1" }),
    ...(onOneMachine(peers) && { OMPI_MCA_oob_tcp_if_include: "lo", OMPI_MCA_btl_tcp_if_include: "lo" }),
  };
}

/** What a job's variables may not override. */
export function fixedSettings(scratch: string): Record<string, string> {
  return {
    BERTH_MPI_SCRATCH: scratch,
    OMPI_MCA_orte_tmpdir_base: scratch,
    OMPI_MCA_if_base_do_not_resolve: "1",
    // Inside another scheduler's allocation, mpirun would use that one's hosts and launcher.
    OMPI_MCA_ras: "^slurm,tm,lsf,gridengine",
    // Whether root may run jobs is the host's decision, and has been made by now.
    OMPI_ALLOW_RUN_AS_ROOT: "1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1",
  };
}

export interface MpirunPlan {
  mpirun: string;
  hostOptions: readonly string[];
  mpi: Mpi;
  command: readonly string[];
  slots: readonly number[];
  hostfilePath: string;
  rshPath: string;
  /** Gives a rank's command the variables that its shell could not pass on. */
  unpacking(argv: readonly string[]): string[];
}

export function mpirunCommand({
  mpirun,
  hostOptions,
  mpi,
  command,
  slots,
  hostfilePath,
  rshPath,
  unpacking,
}: MpirunPlan): string[] {
  const launcher = {
    plm: "rsh",
    plm_rsh_agent: rshPath,
    plm_rsh_no_tree_spawn: "1",
    plm_rsh_disable_qrsh: "1",
    // Each agent gives its own member the job's variables, with that host's GPUs and secrets.
    plm_rsh_pass_environ_mca_params: "0",
    orte_leave_session_attached: "1",
  };
  const counts = rankCounts(
    mpi,
    slots.reduce((sum, count) => sum + count),
  );
  const programs = [command, ...mpi.programs.map((program) => program.command)].map((argv, index) => [
    ...(index === 0 ? [] : [":"]),
    ...["--hostfile", hostfilePath, "-n", `${counts[index]}`],
    ...["/bin/sh", "-c", RANK_SCRIPT, "berth-rank", ...unpacking(argv).map((word) => `x${word}`)],
  ]);
  const settings = Object.entries(launcher).flatMap(([name, value]) => ["--mca", name, value]);
  return [mpirun, ...settings, ...hostOptions, ...mpi.options, ...programs.flat()];
}
