import { join } from "node:path";
import * as z from "zod";
import { DEFAULT_TIMING } from "../../events/timing.ts";
import { SECOND_MS } from "../../shared/units.ts";
import { readJson, writePrivateJson } from "./private-files.ts";

/** Where a local cluster keeps what, under `$BERTH_HOME`. */
export function pathsIn(home: string) {
  const local = (name: string) => join(home, "local", name);
  return {
    secrets: join(home, "secrets"),
    state: local("state.json"),
    table: local("table"),
    logs: local("logs"),
    inbox: local("inbox"),
    queues: local("queues.json"),
    rules: local("rules.json"),
    deadLetters: local("dead-letters.jsonl"),
    hosts: local("hosts"),
    controlPlane: { record: local("process.json"), log: local("cluster.log") },
    locks: {
      /** Held to start or stop anything. */
      change: local("change.lock"),
      /** Held by the control plane for its life. */
      serve: local("serve.lock"),
      /** Shared by every `berth run` that uses the cluster. */
      leases: local("leases.lock"),
    },
  };
}

const Ms = z.int().min(1);
export const LocalTiming = z.object({
  tickMs: Ms.default(2 * SECOND_MS),
  repairAfterMs: Ms.default(4 * SECOND_MS),
  silentAfterMs: Ms.default(DEFAULT_TIMING.silentAfterMs),
  lostAfterMs: Ms.default(DEFAULT_TIMING.lostAfterMs),
});
export type LocalTiming = z.infer<typeof LocalTiming>;

export const LocalState = z.object({
  version: z.literal(1),
  /** Names the cluster in things that the whole machine shares, such as cgroups. */
  id: z.string().regex(/^[0-9a-f]{8}$/),
  secret: z.string().min(32),
  /** Kept across restarts, so that agents find the cluster again. */
  port: z.int().min(1).max(65_535),
  /** Started by `berth run`, and stopped once no job or run needs it. */
  transient: z.boolean(),
  timing: LocalTiming,
});
export type LocalState = z.infer<typeof LocalState>;

export function readState(home: string): LocalState | undefined {
  return readJson(pathsIn(home).state, LocalState);
}

export function writeState(home: string, state: LocalState): void {
  writePrivateJson(pathsIn(home).state, state);
}
