import type { DriverJob } from "../../drivers/driver.ts";

/** A container of podman's or Docker's, with what can be done to it. Both methods throw if they fail. */
export interface HostContainer {
  id: string;
  name: string;
  image: string;
  state: string;
  command: string;
  labels: Record<string, string>;
  /** It comes from the agent's own records. Labels cannot be trusted, since an image can carry any. */
  job: DriverJob | undefined;
  /** The member whose cgroup it is in: that of its job, or of the job that started it as a step. */
  member: DriverJob | undefined;
  /** The pid of its init. It is known only for a member's container that runs. */
  init: number | undefined;
  stop(graceSeconds: number, timeoutMs: number): Promise<void>;
  /** Returns the new image's id. With `pause`, the engine pauses the container meanwhile. */
  commit(image: string, changes: readonly string[], pause: boolean): Promise<string>;
}
