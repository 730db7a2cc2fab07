import type { Settings } from "../../events/agent-config/schema.ts";
import { matchesGlob } from "../../shared/glob.ts";

/** Whether jobs may run as this user. An account with uid 0, whatever its name, must be named in full. */
export function allowsUser({ users }: Pick<Settings, "users">, user: { name: string; uid: number }): boolean {
  return users.some((entry) => entry === user.name || (user.uid !== 0 && matchesGlob(entry, user.name)));
}
