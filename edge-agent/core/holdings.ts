import { type Allocation, WHOLE_GPU_MILLI } from "../../shared/allocation.ts";
import { formatIdList } from "../../shared/id-list.ts";

/** What each live member holds, as a last guard against giving one thing to two jobs. */
export class Holdings {
  /** Members that hold no CPU or device are left out, so hundreds of them cost nothing here. */
  private readonly held = new Map<string, Allocation>();
  private offered: readonly number[] = [];
  private sharedList = "";

  constructor(private readonly share: (cpus: readonly number[]) => void) {}

  offer(cpus: readonly number[]): void {
    this.offered = cpus;
    this.reshare();
  }

  /** A frozen member lends out its CPUs. */
  set(key: string, allocation: Allocation | null, frozen = false): void {
    const held = allocation && frozen ? { ...allocation, cpus: [] } : allocation;
    if (held && held.cpus.length + held.gpus.length + held.mig.length + held.phis.length > 0) {
      this.held.set(key, held);
    } else if (!this.held.delete(key)) return;
    this.reshare();
  }

  /** What in `wanted` another member holds, or null. */
  conflict(key: string, wanted: Allocation): string | null {
    const others = [...this.held].filter(([other]) => other !== key).map(([, allocation]) => allocation);
    const taken = <T>(ids: (allocation: Allocation) => T[]) => {
      const held = new Set(others.flatMap(ids));
      return ids(wanted).filter((id) => held.has(id));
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

  private reshare(): void {
    const held = new Set([...this.held.values()].flatMap(({ cpus }) => cpus));
    const free = this.offered.filter((cpu) => !held.has(cpu));
    // A cpuset cannot be empty. With every CPU held, zero-CPU jobs run on all, at their low weight.
    const cpus = free.length > 0 ? free : this.offered;
    if (cpus.join() === this.sharedList) return;
    this.sharedList = cpus.join();
    this.share(cpus);
  }
}
