import { LRUCache } from "lru-cache";
import type { HostProfile } from "../../events/reports.ts";
import { MINUTE_MS } from "../../shared/units.ts";
import type { Assignment } from "../../store/member-record.ts";
import type { Store } from "../../store/store.ts";

type HostKey = Pick<HostProfile, "incarnation" | "publicKey">;

const REUSE_MS = MINUTE_MS;
const HOSTS_KEPT = 5000;

/** The public keys that hosts have announced. */
export class HostKeys {
  private readonly known = new LRUCache<string, HostKey & { readAt: number }>({ max: HOSTS_KEPT });

  constructor(
    private readonly store: Store,
    private readonly now: () => number,
  ) {}

  /** The lack of a key is never remembered, so a host gets nothing in plain once it has announced one. */
  async of({ host, incarnation }: Assignment): Promise<HostKey | undefined> {
    const known = this.known.get(host);
    if (known?.incarnation === incarnation && this.now() < known.readAt + REUSE_MS) return known;
    const profile = (await this.store.profiles.get(host))?.value.profile;
    if (!profile) return undefined;
    const key = { incarnation: profile.incarnation, publicKey: profile.publicKey, readAt: this.now() };
    if (key.publicKey) this.known.set(host, key);
    return key;
  }
}
