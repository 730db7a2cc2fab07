// A large host could take a whole array and fail it before its pool heard of one failure. So it tries a few tasks first.
import { type JobRef, jobKey } from "../../../events/names.ts";
import { wholeJobOf } from "../../../shared/job-array.ts";
import { SECOND_MS } from "../../../shared/units.ts";
import type { Clock } from "../ports.ts";

export const TRIAL_TASKS = 5;
/** A start that takes longer than this, as an image's pull may, holds the other tasks back no further. */
const SLOW_START_MS = 5 * SECOND_MS;
/** By then the pool knows of the failures, so a task that it still sends is meant as another try. */
const FAILED_FOR_MS = 5 * SECOND_MS;
const MAX_ARRAYS = 1000;

/** What a member tells the trial that it is part of. */
export interface TriedTask {
  started(hasExited: () => boolean): void;
  ended(hasFailed: boolean): void;
}

class Trial {
  tried = 0;
  failedAt = Infinity;
  isOver = false;
  private failures = 0;
  private decide: (hasPassed: boolean) => void = () => {};
  readonly hasPassed = new Promise<boolean>((resolve) => {
    this.decide = resolve;
  });

  constructor(private readonly clock: Clock) {}

  private end(hasPassed: boolean): void {
    if (!this.isOver && !hasPassed) this.failedAt = this.clock.now();
    this.isOver = true;
    this.decide(hasPassed);
  }

  add(lastsMs: number): TriedTask {
    this.tried++;
    let cancel = this.clock.after(SLOW_START_MS, () => this.end(true));
    return {
      started: (hasExited) => {
        cancel();
        cancel = this.clock.after(lastsMs, () => {
          if (!hasExited()) this.end(true);
          else cancel = this.clock.after(SLOW_START_MS, () => this.end(true));
        });
      },
      ended: (hasFailed) => {
        cancel();
        if (!hasFailed || ++this.failures === TRIAL_TASKS) this.end(!hasFailed);
      },
    };
  }
}

/** An array passes its trial on this host once one of its first tasks has succeeded, or has run for `lastsMs`. */
export class Trials {
  private readonly byArray = new Map<string, Trial>();

  constructor(
    private readonly clock: Clock,
    private readonly lastsMs: number,
  ) {}

  /** One of an array's first tasks is tried. Any other gets a promise of whether it may start. */
  admit(ref: JobRef): TriedTask | Promise<boolean> | null {
    if (this.lastsMs === 0) return null;
    const array = jobKey({ ...ref, jobId: wholeJobOf(ref.jobId) });
    const known = this.byArray.get(array);
    const trial = known && this.clock.now() < known.failedAt + FAILED_FOR_MS ? known : new Trial(this.clock);
    this.byArray.delete(array);
    this.byArray.set(array, trial);
    const [oldest = ""] = this.byArray.keys();
    if (this.byArray.size > MAX_ARRAYS) this.byArray.delete(oldest);
    return trial.tried < TRIAL_TASKS && !trial.isOver ? trial.add(this.lastsMs) : trial.hasPassed;
  }
}
