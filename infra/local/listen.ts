import { randomInt } from "node:crypto";
import { once } from "node:events";
import type { Server } from "node:http";
import { codeOf } from "../../shared/input-error.ts";

const MAX_TRIES = 50;
const unprivilegedPort = () => randomInt(20_000, 32_000);

/**
 * Picks a port below the range that the kernel uses for outgoing connections. Root picks a privileged port,
 * so that no other user can take it over from a dead control plane and command its agents. `fetch` refuses
 * port 989 and some above it.
 */
export function randomPort(): number {
  return process.getuid?.() === 0 ? randomInt(700, 989) : unprivilegedPort();
}

/** Listens on loopback, at the wanted port if it is free and otherwise at another. Returns the port. */
export async function listen(server: Server, wanted: number): Promise<number> {
  for (let port = wanted, tries = 1; ; tries++) {
    try {
      await once(server.listen(port, "127.0.0.1"), "listening");
      return port;
    } catch (error) {
      const code = codeOf(error);
      if (tries === MAX_TRIES || (code !== "EADDRINUSE" && code !== "EACCES")) throw error;
      port = code === "EACCES" ? unprivilegedPort() : randomPort();
    }
  }
}
