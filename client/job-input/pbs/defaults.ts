import { statSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { DEFAULT_POOL } from "../../../events/job-spec.ts";
import { defined } from "../../../shared/slurm-variables.ts";
import type { JobDraft } from "../draft.ts";
import type { Submitter } from "../submitter.ts";
import { asPattern } from "../values.ts";

function isDirectory(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** The file for one stream, whose letter is `o` or `e`. In a directory, each job or task has a file of its own. */
function outputFile(path: string | undefined, letter: string, draft: JobDraft, directory: string): string {
  const isByQsub = draft.submission?.command === "qsub";
  const task = draft.isTorqueArray ? "-%a" : ".%a";
  const usual = isByQsub && draft.array ? `%x.${letter}%A${task}` : `%x.${letter}%j`;
  let named = path ?? usual;
  if (path?.endsWith("/") || (path && isDirectory(resolve(directory, path.replaceAll("%%", "%")))))
    named = `${path.replace(/\/$/, "")}/${usual}`;
  else if (path && isByQsub && draft.isTorqueArray && !path.includes("%a")) named = path + task;
  // PBS takes these from where the job was submitted, wherever it runs.
  const runsElsewhere = draft.chdir !== undefined || draft.startsAtHome;
  return runsElsewhere && !isAbsolute(named) ? `${asPattern(directory)}/${named}` : named;
}

function shellVariables(draft: JobDraft, { environment, user }: Submitter) {
  const copied = ["HOME", "LANG", "MAIL", "PATH", "SHELL", "TZ"].map((name) => [
    `PBS_O_${name}`,
    environment[name],
  ]);
  return defined({
    ...Object.fromEntries(copied),
    PBS_O_LOGNAME: environment.LOGNAME ?? user,
    PBS_O_QUEUE: draft.pools?.[0] ?? DEFAULT_POOL,
    PBS_O_SYSTEM: "Linux",
  });
}

/** The output files and variables that a script written for PBS counts on. */
export function pbsDefaults(draft: JobDraft, submitter: Submitter): JobDraft {
  const { directory, host } = submitter;
  const output = outputFile(draft.output, "o", draft, directory);
  const error = outputFile(draft.error, "e", draft, directory);
  return {
    ...draft,
    output: draft.join === "eo" ? error : output,
    error: draft.join === "oe" || draft.join === "eo" ? undefined : error,
    impliedEnv: shellVariables(draft, submitter),
    env: { PBS_O_WORKDIR: directory, PBS_O_HOST: host, ...draft.env },
    submission: { dialect: "pbs", host, directory, ...draft.submission },
  };
}
