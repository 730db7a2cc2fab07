import { hostname, userInfo } from "node:os";
import { InputError } from "../../shared/input-error.ts";
import type { Environment } from "./environment.ts";

/** Where a job's defaults come from. */
export interface Submitter {
  /** Null for a user id with no name, as in many containers. */
  user: string | null;
  host: string;
  directory: string;
  environment: Environment;
}

export function userName(): string | null {
  try {
    return userInfo().username;
  } catch {
    return process.env.USER || null;
  }
}

function workingDirectory(): string {
  try {
    return process.cwd();
  } catch {
    throw new InputError("the current directory no longer exists; change to one that does");
  }
}

export function currentSubmitter(): Submitter {
  return { user: userName(), host: hostname(), directory: workingDirectory(), environment: process.env };
}
