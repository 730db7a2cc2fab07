// What `berth local up` and `join` tell the user about the hosts that they have started.
import type { HostProfile } from "../../events/reports.ts";
import { groupBy } from "../../shared/batches.ts";
import type { Store } from "../../store/store.ts";
import { note } from "../terminal.ts";

type Host = HostProfile & { name: string };

/** A host whose agent has not yet reported is left out. */
export async function readProfiles(store: Store, names: readonly string[]): Promise<Host[]> {
  const records = await store.profiles.getMany(names);
  return names.flatMap((name, index) => {
    const profile = records[index]?.value.profile;
    return profile ? { ...profile, name } : [];
  });
}

const namesOf = (hosts: readonly { name: string }[]) => hosts.map(({ name }) => name).join(", ");
const isPretend = ({ offer }: Host) => offer.topology.pretend === true;

/** The hosts are all on one machine and mostly have the same warnings, so each is shown once. */
export function noteWarnings(hosts: readonly Host[]): void {
  const all = hosts.flatMap(({ name, warnings }) => warnings.map((warning) => ({ name, warning })));
  for (const [warning, those] of groupBy(all, (each) => each.warning)) note(`${namesOf(those)}: ${warning}`);
}

export function notePretendHosts(hosts: readonly Host[]): void {
  const pretend = hosts.filter(isPretend);
  if (pretend.length === 0) return;
  note(
    `the CPUs, memory and GPUs of ${namesOf(pretend)} are pretend; jobs there run as ordinary processes on this machine`,
  );
  const withRealGpus = hosts.filter((host) => !isPretend(host) && host.offer.topology.gpus.length > 0);
  if (withRealGpus.length > 0)
    note(`a job may get a pretend GPU or a real one of ${namesOf(withRealGpus)}; --gpu-model chooses`);
}

/** The scheduler treats hosts as separate machines, so it could give the same CPU to a job on each. */
export function noteSharedCpus(name: string, hosts: readonly Host[]): void {
  const cpusOf = (host?: Host) => host?.offer.topology.cpus.map(({ id }) => id) ?? [];
  const real = hosts.filter((host) => !isPretend(host));
  const own = cpusOf(real.find((host) => host.name === name));
  for (const other of real.filter((host) => host.name !== name)) {
    if (cpusOf(other).some((cpu) => own.includes(cpu)))
      note(
        `${name} and ${other.name} offer some of the same CPUs, so their jobs may share them; --cpus keeps them apart`,
      );
  }
}
