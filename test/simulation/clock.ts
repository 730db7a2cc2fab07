import TinyQueue from "tinyqueue";

/** A new one each time: a shared one would keep every waiter, and so every seed's world, in memory. */
export const never = () => new Promise(() => {});

/** Time that moves only when nothing else can. Timers fire in a fixed order, so a seed replays exactly. */
export class VirtualClock {
  time = Date.UTC(2030, 0, 1);
  #timers = new TinyQueue([], (a, b) => a.at - b.at || a.order - b.order);
  #order = 0;

  now = () => this.time;

  after = (ms, callback) => {
    const timer = { at: this.time + Math.max(0, Math.ceil(ms)), order: this.#order++, callback };
    this.#timers.push(timer);
    return () => {
      timer.callback = null;
    };
  };

  sleep(ms) {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Runs for `ms`, or until `done`. */
  async run(ms, done = () => false) {
    const end = this.time + ms;
    for (;;) {
      // Every promise chain has run as far as it can by the time an immediate fires.
      await new Promise(setImmediate);
      if (done()) return;
      while (this.#timers.peek()?.callback === null) this.#timers.pop();
      if (!(this.#timers.peek()?.at <= end)) break;
      const { at, callback } = this.#timers.pop();
      this.time = at;
      callback();
    }
    this.time = end;
  }
}
