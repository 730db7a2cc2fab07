import { readStat } from "../../shared/system/proc.ts";
import { APPTAINER_STARTERS, FILE_SERVERS } from "../../shared/system/process-names.ts";

/**
 * Whether a process serves the files of an Apptainer container. If a job's signal ended it, the container's program
 * would die of SIGBUS while it handled that signal. Apptainer ends it when the container has ended.
 */
export function servesApptainerFiles(pid: number): boolean {
  const stat = readStat(pid);
  if (!stat || !FILE_SERVERS.includes(stat.name)) return false;
  return APPTAINER_STARTERS.includes(readStat(stat.parentPid)?.name ?? "");
}
