import { createHash } from "node:crypto";
import { rmdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { CgroupSettings } from "../../events/agent-config/cgroups.ts";
import { messageOf } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";
import type { HostFacts } from "./controllers/controller.ts";
import { beneath, childNames, directoriesOf, type Paths } from "./files.ts";
import { readHostFacts } from "./host-facts.ts";
import { type Layout, readLayout } from "./layout.ts";
import { Member, type Surroundings } from "./member.ts";
import { inheritCpuset, makeCgroup, prepareTree } from "./prepare.ts";
import { clearInterruptedResize } from "./resize.ts";
import type { CgroupLocation, CgroupTree, CgroupVersion, Limits, MemberCgroup, OpenedTree } from "./types.ts";

/** Keeps a member's name apart from the kernel's files and from `LAUNCHERS`. */
const MEMBER_PREFIX = "job.";
const LAUNCHERS = "launchers";
/** Swap, hugepages and online CPUs can all change while the agent runs. */
const FACTS_KEPT_MS = 1000;

function memberNames(tree: Paths): string[] {
  const names = new Set(directoriesOf(tree).flatMap(childNames));
  return [...names]
    .filter((name) => name.startsWith(MEMBER_PREFIX))
    .map((name) => name.slice(MEMBER_PREFIX.length));
}

function removeIfUnused(tree: Paths): void {
  if (memberNames(tree).length > 0) return;
  for (const directory of directoriesOf(tree).flatMap((each) => [join(each, LAUNCHERS), each])) {
    try {
      rmdirSync(directory);
    } catch {
      // It is gone already, or a launcher is still on its way out.
    }
  }
}

const keyOf = (paths: Paths) => directoriesOf(paths)[0] ?? "";

class Tree implements CgroupTree {
  readonly version: CgroupVersion;
  readonly launcherProcsFiles: string[];
  private readonly layout: Layout;
  private readonly paths: Paths;
  private readonly launchers: Paths;
  private readonly surroundings: Surroundings;
  private readonly members = new Map<string, Member>();
  /** Trees that this agent made from another cgroup, before a restart. */
  private readonly earlier = new Map<string, Paths>();
  private shared: readonly number[] = [];
  private facts: { host: HostFacts; readAt: number } | null = null;

  constructor(version: CgroupVersion, layout: Layout, name: string, hasParent: boolean) {
    this.version = version;
    this.layout = layout;
    this.paths = beneath(layout.bases, name);
    // Under the agent's own cgroup a launcher gains nothing by moving, and each move takes milliseconds.
    this.launchers = hasParent ? beneath(this.paths, LAUNCHERS) : {};
    this.launcherProcsFiles = directoriesOf(this.launchers).map((directory) =>
      join(directory, "cgroup.procs"),
    );
    this.surroundings = {
      missing: layout.missing,
      host: () => this.host(),
      removed: (member) => {
        if (this.members.get(member.name) === member) this.members.delete(member.name);
        for (const tree of this.earlier.values()) removeIfUnused(tree);
      },
    };
    this.prepare();
  }

  private prepare(): void {
    prepareTree(this.layout, this.paths);
    makeCgroup(this.launchers);
    if (this.version === "v1") directoriesOf(this.launchers).forEach(inheritCpuset);
    this.facts = null;
  }

  private host(): HostFacts {
    const now = performance.now();
    if (!this.facts || now - this.facts.readAt > FACTS_KEPT_MS) {
      const host = readHostFacts(this.layout);
      const allowed = new Set(host.sharedCpus);
      const shared = this.shared.filter((cpu) => allowed.has(cpu));
      this.facts = { host: shared.length > 0 ? { ...host, sharedCpus: shared } : host, readAt: now };
    }
    return this.facts.host;
  }

  private memberAt(tree: Paths, name: string): Member {
    const paths = beneath(tree, MEMBER_PREFIX + name);
    return new Member({ format: 1, version: this.version, name, paths }, null, this.surroundings);
  }

  private async build(member: Member, limits: Limits): Promise<string[]> {
    const { paths } = member.location;
    try {
      makeCgroup(paths);
      // A cpuset that is mounted with another controller comes along even when it is turned off.
      if (this.version === "v1" && !(limits.cpuset && paths.cpuset))
        directoriesOf(paths).forEach(inheritCpuset);
      return await member.confine(limits);
    } catch (error) {
      await member.remove();
      throw error;
    }
  }

  async create(name: string, limits: Limits): Promise<{ cgroup: MemberCgroup; unenforced: string[] }> {
    if (!/^[\w.@+-]{1,200}$/.test(name)) throw new Error(`${quoted(name)} cannot name a cgroup`);
    const member = this.memberAt(this.paths, name);
    if (member.exists()) await member.remove();
    const unenforced = await this.build(member, limits).catch(() => {
      // The tree may have been removed, or the host's CPUs changed, since it was opened.
      this.prepare();
      return this.build(member, limits);
    });
    this.members.set(name, member);
    member.followSharedCpus();
    return { cgroup: member, unenforced };
  }

  adopt(location: CgroupLocation, limits: Limits): MemberCgroup | null {
    // Whatever the journal says, nothing but a member's cgroup is ever signalled or removed.
    if (directoriesOf(location.paths).some((path) => basename(path) !== MEMBER_PREFIX + location.name))
      return null;
    const member = new Member(location, limits, this.surroundings);
    if (!member.exists()) return null;
    clearInterruptedResize(location.version, location.paths);
    const tree = Object.fromEntries(
      Object.entries(location.paths).map(([name, path]) => [name, dirname(path)]),
    );
    // On v1 the agent may have moved in some hierarchies and not in others.
    const own = directoriesOf(this.paths);
    const others = Object.fromEntries(Object.entries(tree).filter(([, path]) => !own.includes(path)));
    if (keyOf(others)) this.earlier.set(keyOf(others), others);
    this.members.set(location.name, member);
    return member;
  }

  list(): MemberCgroup[] {
    const found = new Map<string, Member>();
    for (const tree of [this.paths, ...this.earlier.values()]) {
      for (const name of memberNames(tree))
        if (!found.has(name)) found.set(name, this.members.get(name) ?? this.memberAt(tree, name));
    }
    return [...found.values()];
  }

  shareCpus(cpus: readonly number[]): void {
    if (cpus.join() !== this.shared.join()) {
      this.shared = [...cpus];
      this.facts = null;
    }
    for (const member of this.members.values()) member.followSharedCpus();
  }

  close(): void {
    for (const tree of [this.paths, ...this.earlier.values()]) removeIfUnused(tree);
  }
}

/** `instance` is what sets this agent apart from others on the machine, such as its state directory. */
export function openTree(settings: CgroupSettings, instance: string): OpenedTree {
  const layout = readLayout(settings, "/");
  if (layout.why !== null || layout.version === null) return { tree: null, why: layout.why ?? "no cgroups" };
  const name = `${settings.prefix}-${createHash("sha256").update(instance).digest("hex").slice(0, 12)}`;
  try {
    return { tree: new Tree(layout.version, layout, name, settings.parent !== null), why: null };
  } catch (error) {
    removeIfUnused(beneath(layout.bases, name));
    return { tree: null, why: `could not set up cgroups: ${messageOf(error)}` };
  }
}
