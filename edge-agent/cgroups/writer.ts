import { codeOf, messageOf } from "../../shared/input-error.ts";
import type { Step, Write } from "./controllers/controller.ts";
import type { Paths } from "./files.ts";

export interface Target {
  paths: Paths;
  /** Why a controller has no path. */
  missing: Readonly<Record<string, string>>;
}

function whyUnenforced(error: unknown, { file, value, mayBeRejected }: Write): string {
  const code = codeOf(error);
  if (code === "ENOENT" || code === "EOPNOTSUPP") return `this kernel has no ${file}`;
  if (code === "EINVAL" && mayBeRejected) return `the kernel rejected ${value} for ${file}`;
  // EACCES is no lack of rights, since the cgroup is ours: v1 gives it for CPUs that the parent lacks.
  throw new Error(`the kernel refused ${value} for ${file} (${code ?? messageOf(error)})`, { cause: error });
}

/** Applies steps in order, and returns what is left unenforced, once for each limit. */
export async function applySteps(
  steps: readonly Step[],
  { paths, missing }: Target,
  write: (path: string, value: string) => void | Promise<void>,
): Promise<string[]> {
  const unenforced = new Map<string, string>();
  const note = (limit: string | null, why: string) => {
    if (limit !== null && !unenforced.has(limit)) unenforced.set(limit, `${limit}: ${why}`);
  };
  for (const step of steps) {
    if ("why" in step) note(step.limit, step.why);
    else if (paths[step.controller] === undefined)
      note(step.limit, missing[step.controller] ?? `this job has no ${step.controller} cgroup`);
    else {
      try {
        await write(`${paths[step.controller]}/${step.file}`, step.value);
      } catch (error) {
        note(step.limit, whyUnenforced(error, step));
      }
    }
  }
  return [...unenforced.values()];
}
