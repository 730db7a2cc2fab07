import type { AgentSettings } from "../../events/agent-config/schema.ts";
import { matchesGlob } from "../../shared/glob.ts";

/**
 * Whether jobs may run as this user. No glob matches a user with uid 0, whatever its name: it must be listed.
 */
export function allowsUser(
  { users }: Pick<AgentSettings, "users">,
  user: { name: string; uid: number },
): boolean {
  return users.some((entry) => entry === user.name || (user.uid !== 0 && matchesGlob(entry, user.name)));
}
