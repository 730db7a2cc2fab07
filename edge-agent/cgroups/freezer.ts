import { setTimeout as sleep } from "node:timers/promises";
import { fieldIn, type Paths, readText, subtree, writeIfPresent } from "./files.ts";
import type { CgroupVersion } from "./types.ts";

/** Polls often at first, since the kernel is nearly always done at once. Returns false if time runs out. */
export async function pollUntil(done: () => boolean | Promise<boolean>, timeoutMs: number): Promise<boolean> {
  const deadline = performance.now() + timeoutMs;
  for (let pauseMs = 1; !(await done()); pauseMs = Math.min(pauseMs * 2, 100)) {
    if (performance.now() >= deadline) return false;
    await sleep(pauseMs);
  }
  return true;
}

export interface Freezer {
  /** Asks the kernel to stop every process. False if there is no freezer. */
  begin(): boolean;
  isFrozen(): boolean;
  thaw(): void;
  /** Thaws the cgroups beneath this one too, since each may have been frozen separately. */
  thawAll(): void;
}

export function freezerOf(version: CgroupVersion, paths: Paths): Freezer {
  const directory = version === "v1" ? paths.freezer : paths.unified;
  if (directory === undefined) return { begin: () => false, isFrozen: () => false, thaw() {}, thawAll() {} };
  const [file, frozen, thawed] =
    version === "v1" ? ["freezer.state", "FROZEN", "THAWED"] : ["cgroup.freeze", "1", "0"];
  const thaw = (each: string) => writeIfPresent(`${each}/${file}`, thawed);
  return {
    begin: () => writeIfPresent(`${directory}/${file}`, frozen),
    isFrozen: () =>
      version === "v1"
        ? readText(`${directory}/${file}`) === frozen
        : fieldIn(readText(`${directory}/cgroup.events`), "frozen") === 1,
    thaw: () => void thaw(directory),
    thawAll: () => subtree(directory).forEach(thaw),
  };
}
