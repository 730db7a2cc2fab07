import type { Dependency } from "../../events/job-spec.ts";
import { JobId } from "../../events/names.ts";
import { InputError } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";
import { parseList } from "./values.ts";

const OUTCOMES = new Map<string, Dependency["outcome"]>([
  ["ok", "ok"],
  ["afterok", "ok"],
  ["afterokarray", "ok"],
  ["not-ok", "not-ok"],
  ["afternotok", "not-ok"],
  ["any", "any"],
  ["afterany", "any"],
  ["afteranyarray", "any"],
]);

/** Reads `ID`, `any:ID`, or Slurm's and PBS's `afterok:ID:ID,afterany:ID`. An id alone waits for `usual`. */
export function parseDependencies(text: string, usual: Dependency["outcome"]): Dependency[] {
  if (text.includes("?")) throw new InputError("one-of dependencies (?) are not supported; all must be met");
  return parseList(text).flatMap((item) => {
    const [kind = "", ...rest] = item.split(":");
    const outcome = rest.length === 0 && kind !== "singleton" ? usual : OUTCOMES.get(kind.toLowerCase());
    if (!outcome) {
      throw new InputError(
        `a dependency of kind ${quoted(kind)} is not supported; use afterok, afternotok or afterany`,
      );
    }
    return (rest.length === 0 ? [kind] : rest).map((jobId) => {
      if (!JobId.safeParse(jobId).success) throw new InputError(`${quoted(jobId)} is not a job id`);
      return { jobId, outcome };
    });
  });
}
