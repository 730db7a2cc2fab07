/** Files that keep, over a power cut, what was synced and any part of what was not. */
export class SimulatedDisk {
  files = new Map();
  full = false;

  constructor(dice) {
    this.dice = dice;
  }

  powerCut() {
    for (const file of this.files.values()) {
      const kept = this.dice.chance(0.5) ? file.synced : this.dice.between(file.synced, file.text.length);
      Object.assign(file, { text: file.text.slice(0, kept), synced: kept });
    }
  }

  /** The `Disk` port of one agent process. */
  port({ step, isAlive }) {
    const { files } = this;
    return {
      list: () => [...files.keys()],
      read: (name) => files.get(name)?.text ?? null,
      append: (name, text) => {
        if (!isAlive()) return;
        const file = files.get(name) ?? files.set(name, { text: "", synced: 0 }).get(name);
        file.text += this.full ? text.slice(0, this.dice.between(0, text.length)) : text;
        if (this.full) throw new Error("ENOSPC");
      },
      sync: async (name) => {
        const { length } = files.get(name)?.text ?? "";
        await step();
        this.sync(name, length);
      },
      replace: async (name, text) => {
        await step();
        if (this.full) throw new Error("ENOSPC");
        files.set(name, { text, synced: text.length });
      },
      remove: (name) => isAlive() && files.delete(name),
    };
  }

  sync(name, length) {
    this.files.get(name).synced = length;
  }
}
