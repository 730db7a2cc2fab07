import { codeOf, messageOf } from "../../shared/input-error.ts";
import type { PlannedWrite, Write } from "./controllers/controller.ts";
import type { Paths } from "./files.ts";

export interface CgroupTarget {
  paths: Paths;
  /** Why a controller has no path. */
  missing: Readonly<Record<string, string>>;
}

function whyUnenforced(error: unknown, { file, value, mayBeRejected }: Write): string {
  const code = codeOf(error);
  if (code === "ENOENT" || code === "EOPNOTSUPP") return `this kernel has no ${file}`;
  if (code === "EINVAL" && mayBeRejected) return `the kernel rejected ${value} for ${file}`;
  // EACCES does not mean missing rights here, since the cgroup is ours. v1 gives it for CPUs that the parent
  // lacks.
  throw new Error(`the kernel refused ${value} for ${file} (${code ?? messageOf(error)})`, { cause: error });
}

/** Makes the writes in order, and returns one note for each limit that is left unenforced. */
export async function applyWrites(
  writes: readonly PlannedWrite[],
  { paths, missing }: CgroupTarget,
  write: (path: string, value: string) => void | Promise<void>,
): Promise<string[]> {
  const unenforced = new Map<string, string>();
  const note = (limit: string | null, why: string) => {
    if (limit !== null && !unenforced.has(limit)) unenforced.set(limit, `${limit}: ${why}`);
  };
  for (const planned of writes) {
    if ("why" in planned) note(planned.limit, planned.why);
    else if (paths[planned.controller] === undefined)
      note(planned.limit, missing[planned.controller] ?? `this job has no ${planned.controller} cgroup`);
    else {
      try {
        await write(`${paths[planned.controller]}/${planned.file}`, planned.value);
      } catch (error) {
        note(planned.limit, whyUnenforced(error, planned));
      }
    }
  }
  return [...unenforced.values()];
}
