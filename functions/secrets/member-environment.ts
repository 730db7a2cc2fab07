import type { RunCommand } from "../../events/commands.ts";
import { CannotOpen, sealedFor } from "../../events/sealing.ts";
import { LIMITS } from "../../shared/limits.ts";
import { shorten } from "../../shared/text.ts";
import type { JobRecord, SpecRecord } from "../../store/job-record.ts";
import type { Member } from "../../store/member-record.ts";
import type { Control } from "../control.ts";
import { tryTwice } from "../try-twice.ts";
import { SecretRefused } from "./secret-values.ts";
import { storedEnvironment } from "./stored-environment.ts";
import { specWithScript } from "./stored-script.ts";

const KEY_REPLACED = "the cluster's key has been replaced since it was submitted; submit it again";

async function addScript(
  control: Control,
  job: JobRecord,
  record: SpecRecord,
  command: RunCommand,
): Promise<RunCommand> {
  if (record.sealedScript === undefined) return command;
  const spec = await specWithScript(control, job, record);
  if (!spec) return { ...command, cannotStart: KEY_REPLACED };
  return { ...command, spec: { ...command.spec, script: spec.script } };
}

async function addEnvironment(
  control: Control,
  job: JobRecord,
  member: Member,
  record: SpecRecord,
  command: RunCommand,
): Promise<RunCommand> {
  const withEnv = (env: Record<string, string>) => ({ ...command, spec: { ...command.spec, env } });
  const host = await control.hostKeys.of(member);
  if (host && !host.publicKey) return withEnv((await storedEnvironment(control, job, record)).env);
  // An agent with another journal does not hold this attempt, and will only report the member as lost. One that
  // has started the member keeps its variables, so a secret that is deleted later harms nothing.
  if (!host?.publicKey || host.incarnation !== member.incarnation || member.reported.startedAt !== null)
    return { ...withEnv({}), sealedEnv: "" };
  try {
    const [key, { env }, secrets] = await Promise.all([
      control.clusterKey(),
      storedEnvironment(control, job, record),
      control.secretValues.of(job, record),
    ]);
    const sealedEnv = key.seal({ ...env, ...secrets }, host.publicKey, sealedFor.member(command.ref));
    return { ...withEnv({}), sealedEnv };
  } catch (error) {
    if (error instanceof SecretRefused)
      return { ...withEnv({}), cannotStart: shorten(error.message, LIMITS.reasonLength) };
    if (!(error instanceof CannotOpen)) throw error;
    return { ...withEnv({}), cannotStart: KEY_REPLACED };
  }
}

/**
 * The run command with the job's script, and with its variables and secrets sealed to the member's host. It is null if
 * they cannot be had just now, as when a store is throttling. The member then stays unanswered, so the tick tries again.
 */
export async function withEnvironment(
  control: Control,
  job: JobRecord,
  member: Member,
  record: SpecRecord,
  command: RunCommand,
): Promise<RunCommand | null> {
  const { sealedEnv, spec } = record;
  const hasVariables = sealedEnv !== undefined || Object.keys({ ...spec.env, ...spec.secrets }).length > 0;
  if (!hasVariables && record.sealedScript === undefined) return command;
  try {
    return await tryTwice(async () => {
      const scripted = await addScript(control, job, record, command);
      return hasVariables ? addEnvironment(control, job, member, record, scripted) : scripted;
    });
  } catch (err) {
    control.log.warn({ err, ...command.ref }, "a job's variables could not be read; its command will follow");
    return null;
  }
}
