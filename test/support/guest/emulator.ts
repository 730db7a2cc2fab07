import { setTimeout as sleep } from "node:timers/promises";

/** These leave out work that is slow under emulation, and that no test looks at. */
export const KERNEL_OPTIONS =
  "console=ttyS0 quiet panic=-1 mitigations=off nokaslr no_timer_check init_on_alloc=0 cryptomgr.notests";

const BOOTS = 3;

/**
 * With several emulated CPUs, the kernel now and then locks up before it has started any program, so such a boot is
 * made again. `boot` gives a guest with `consoleText()`, `stop()` and the promise `ready`.
 */
export async function bootPastLockups(boot) {
  for (let boots = 1; ; boots++) {
    const guest = await boot();
    const ready = guest.ready.then(() => true);
    try {
      do if (await Promise.race([ready, sleep(1000, false)])) return guest;
      while (boots === BOOTS || !guest.consoleText().includes("soft lockup"));
    } catch (error) {
      await guest.stop();
      throw error;
    }
    await guest.stop();
  }
}
