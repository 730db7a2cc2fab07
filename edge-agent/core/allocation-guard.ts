import { type Allocation, WHOLE_GPU_MILLI } from "../../shared/allocation.ts";
import { formatIdList } from "../../shared/id-list.ts";

/** The CPUs for zero-CPU jobs: those that no member has or, since a cpuset cannot be empty, else all of them. */
export function sharedCpus(offered: readonly number[], allocated: Iterable<number>): number[] {
  const taken = new Set(allocated);
  const free = offered.filter((cpu) => !taken.has(cpu));
  return free.length > 0 ? free : [...offered];
}

/**
 * Tracks the allocation of each live member, as a last guard against giving one CPU or device to two jobs.
 */
export class AllocationGuard {
  /** Members with no CPU or device are left out, so that hundreds of them do not slow the checks down. */
  private readonly allocated = new Map<string, Allocation>();
  private offered: readonly number[] = [];
  private sharedList = "";

  constructor(private readonly share: (cpus: readonly number[]) => void) {}

  offer(cpus: readonly number[]): void {
    this.offered = cpus;
    this.updateSharedCpus();
  }

  /** A frozen member lends out its CPUs. */
  set(key: string, allocation: Allocation | null, frozen = false): void {
    const allocated = allocation && frozen ? { ...allocation, cpus: [] } : allocation;
    if (
      allocated &&
      allocated.cpus.length + allocated.gpus.length + allocated.mig.length + allocated.phis.length > 0
    ) {
      this.allocated.set(key, allocated);
    } else if (!this.allocated.delete(key)) return;
    this.updateSharedCpus();
  }

  /** Says which part of `wanted` another member has, or returns null if it is all free. */
  conflict(key: string, wanted: Allocation): string | null {
    const others = [...this.allocated].filter(([other]) => other !== key).map(([, allocation]) => allocation);
    const taken = <T>(ids: (allocation: Allocation) => T[]) => {
      const allocated = new Set(others.flatMap(ids));
      return ids(wanted).filter((id) => allocated.has(id));
    };
    const shares = others.flatMap(({ gpus }) => gpus);
    const overfull = wanted.gpus.filter(
      ({ uuid, milli }) =>
        shares.reduce((sum, share) => sum + (share.uuid === uuid ? share.milli : 0), milli) > WHOLE_GPU_MILLI,
    );
    const clashes = Object.entries({
      CPU: formatIdList(taken(({ cpus }) => cpus)),
      GPU: overfull.map(({ uuid }) => uuid).join(","),
      "MIG device": taken(({ mig }) => mig).join(","),
      "Xeon Phi": formatIdList(taken(({ phis }) => phis)),
    }).flatMap(([kind, ids]) => (ids === "" ? [] : `${kind} ${ids}`));
    return clashes.length === 0 ? null : `another job still holds ${clashes.join(" and ")}`;
  }

  private updateSharedCpus(): void {
    const cpus = sharedCpus(
      this.offered,
      [...this.allocated.values()].flatMap(({ cpus }) => cpus),
    );
    if (cpus.join() === this.sharedList) return;
    this.sharedList = cpus.join();
    this.share(cpus);
  }
}
