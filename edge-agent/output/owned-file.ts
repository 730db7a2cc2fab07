import { appendFileSync, closeSync, constants, openSync } from "node:fs";

/**
 * Opens a file that a job's user owns. The owner can take a lease on it, which would block a plain open for
 * 45 seconds.
 */
export function openOwned(path: string, flags: number = constants.O_RDONLY): number {
  return openSync(path, flags | constants.O_NONBLOCK);
}

export function appendToOwned(path: string, data: string | Buffer): void {
  const file = openOwned(path, constants.O_WRONLY | constants.O_APPEND);
  try {
    appendFileSync(file, data);
  } finally {
    closeSync(file);
  }
}
