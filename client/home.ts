import { homedir } from "node:os";
import { join, resolve } from "node:path";

/** Where client and local state live. */
export function berthHome(env: NodeJS.ProcessEnv = process.env): string {
  return resolve(env.BERTH_HOME || join(homedir(), ".berth"));
}
