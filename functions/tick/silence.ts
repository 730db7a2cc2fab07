import { mapLimited } from "../../shared/batches.ts";
import type { HostRecord } from "../../store/host-records.ts";
import { shardsOf } from "../../store/layout.ts";
import type { Control } from "../control.ts";
import { changeHost } from "../hosts/change-host.ts";
import { emitMetrics } from "../metrics.ts";

/** When this many hosts are silent, the fault is likely the network's, and requeueing their jobs would run them twice. */
export function isMassSilence(silent: number, hosts: number): boolean {
  return silent >= 2 && silent * 3 > hosts;
}

/** Since when the control plane has been listening. No host is blamed for silence before that. */
async function listeningSince({ store, timing }: Control, now: number): Promise<number> {
  const last = (await store.ticks.get(null))?.value;
  return last && now - last.at <= timing.silentAfterMs ? last.steadySince : now;
}

export async function markSilentHosts(control: Control, hosts: readonly HostRecord[]): Promise<void> {
  const { store, timing } = control;
  const now = control.now();
  const steadySince = await listeningSince(control, now);
  const heard = new Map(
    (await store.heartbeats.within(shardsOf("heartbeats"))).map(({ value }) => [value.host, value.at]),
  );

  const registered = hosts.filter((host) => host.agent && host.removedAt === null);
  const watched = registered
    .filter((host) => !host.silence?.lost)
    .map((host) => {
      const since = heard.get(host.host) ?? host.enrolledAt;
      return { host, since, quietMs: now - Math.max(since, steadySince) };
    });
  const silent = watched.filter(({ quietMs }) => quietMs > timing.silentAfterMs);
  // A drained host may have been switched off on purpose.
  const inService = (group: typeof watched) => group.filter(({ host }) => !host.drain).length;
  const mass = isMassSilence(inService(silent), inService(watched));
  // Hosts come back from an outage one by one, so its length must not count against the last of them.
  const countFrom = mass ? Math.max(steadySince, now - timing.silentAfterMs) : steadySince;
  await store.ticks.put(null, { at: now, steadySince: countFrom });
  if (mass)
    control.log.warn(
      { silent: silent.length, hosts: watched.length },
      "too many hosts are silent to declare any lost",
    );

  const marked = silent.map(({ host, since, quietMs }) => ({
    host,
    since,
    lost: !mass && quietMs > timing.lostAfterMs,
  }));
  await mapLimited(
    marked.filter(({ host, lost }) => host.silence?.lost !== lost),
    ({ host, since, lost }) =>
      changeHost(control, host.host, async (before) => {
        const latest = (await store.heartbeats.get(host.host))?.value.at ?? since;
        return latest > since ? before : { ...before, silence: { since, lost } };
      }),
  );
  const newlyLost = marked.filter(({ lost }) => lost).length;
  emitMetrics(control, {
    SilentHosts: marked.length - newlyLost,
    LostHosts: registered.length - watched.length + newlyLost,
  });
}
