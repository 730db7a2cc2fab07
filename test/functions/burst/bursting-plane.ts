import { BurstFile, burstSettingsOf } from "../../../infra/admin/burst-settings.ts";
import { setPool, setTenant } from "../../../infra/admin/records.ts";
import { GiB } from "../../../shared/units.ts";
import { ControlPlane } from "../../support/control-plane.ts";

export const SMALL = { group: "small", cpus: 2, memory: "8G", hourlyCost: 0.1 };
export const LARGE = { group: "large", cpus: 8, memory: "32G", hourlyCost: 0.5 };

/** The real handlers, and a provider that knows only the public events. */
export class BurstingPlane extends ControlPlane {
  /** By name: `{group, shape, booted}`. */
  instances = new Map();
  launched = [];
  soldOut = new Set();
  neverBoots = new Set();
  /** What the kernel and the agent keep of an instance's memory. */
  overheadBytes = GiB / 4;
  actedOn = new Map();
  read = 0;

  static async bursting(file = {}, hosts = {}) {
    const plane = new BurstingPlane();
    await setPool(plane.store, "default", {});
    await setTenant(plane.store, "lab", { users: ["lab"] });
    await plane.configure(file);
    for (const [host, options] of Object.entries(hosts)) await plane.addHost(host, options);
    await plane.drain();
    return plane;
  }

  configure(file) {
    const written = {
      provider: "test",
      sender: "role:{host}",
      maxInstances: 10,
      types: [SMALL, LARGE],
      ...file,
    };
    const burst = burstSettingsOf(BurstFile.parse(written), "deployed", this.time);
    return setPool(this.store, "cloud", { burst });
  }

  submit(jobId, spec = {}) {
    return super.submit(jobId, { pools: ["cloud"], ...spec });
  }

  unread() {
    const notices = this.notices.slice(this.read);
    this.read = this.notices.length;
    return notices.filter(({ type }) => type === "Capacity Wanted");
  }

  namesIn(group) {
    return [...this.instances].filter(([, instance]) => instance.group === group).map(([name]) => name);
  }

  vanish(name) {
    this.instances.delete(name);
    this.heard.delete(name);
  }

  /** Acts on a notice, and gives the answer to it. */
  act({ pool, group, sequence, release, instances, shape }) {
    if (sequence < (this.actedOn.get(group) ?? 0)) return null;
    this.actedOn.set(group, sequence);
    for (const name of release) this.vanish(name);
    while (!this.soldOut.has(group) && this.namesIn(group).length < instances) {
      this.instances.set(`${group}-${this.launched.push(group)}`, { group, shape, booted: false });
    }
    const names = this.namesIn(group);
    return {
      pool,
      group,
      sequence,
      instances: names,
      unavailable: names.length < instances ? "sold out" : null,
    };
  }

  tell(report, source = "berth.provider.cloud") {
    const detail = { version: 1, ...report };
    return this.handlers.intake({ source, "detail-type": "Report Capacity", detail }, {});
  }

  async provide() {
    for (let notices = this.unread(); notices.length > 0; notices = this.unread()) {
      for (const notice of notices) await this.tell(this.act(notice));
      await this.drain();
    }
  }

  async boot() {
    for (const [name, instance] of this.instances) {
      if (instance.booted || this.neverBoots.has(instance.group)) continue;
      const { cpus, memoryBytes } = instance.shape;
      await this.hello(name, { cpus, memoryBytes: memoryBytes - this.overheadBytes });
      instance.booted = !!(await this.store.hosts.get(name))?.value.agent;
      if (!instance.booted) this.heard.delete(name);
    }
    await this.drain();
  }

  async minutes(count, { boots = true } = {}) {
    for (let minute = 0; minute < count; minute++) {
      await this.provide();
      if (boots) await this.boot();
      await this.pass(1);
      await this.provide();
    }
  }

  async reason(jobId) {
    return (await this.status(jobId)).reason;
  }

  hostStates(name) {
    return this.notices.filter((n) => n.type === "Host State Changed" && n.host === name).map((n) => n.state);
  }
}
