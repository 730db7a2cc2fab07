import type { Command } from "commander";
import type { BerthClient } from "../client/client.ts";
import { within } from "../client/job-input/values.ts";
import { checked } from "../client/requests.ts";
import { Operation, type OperationInput, type OperationResult } from "../events/operations.ts";
import { InputError, messageOf } from "../shared/input-error.ts";
import { plural } from "../shared/text.ts";
import { parseDuration } from "../shared/units.ts";
import { noteOutage, withClient } from "./connect.ts";
import { columns, note, printJson, printLines } from "./terminal.ts";

export interface OperationFlags {
  host?: string;
  json?: boolean;
}

export function withOperationFlags(command: Command): Command {
  return command
    .option("--host <name>", "the host to do it on; a cluster of one host needs none")
    .option("--json", "print the result as JSON");
}

export function durationFlag(flag: string): (text: string) => number {
  return (text) => within(flag, () => parseDuration(text));
}

async function soleHost(client: BerthClient): Promise<string> {
  const hosts = await client.hosts();
  const [only] = hosts;
  if (only && hosts.length === 1) return only.host;
  throw new InputError(
    `this cluster has ${plural(hosts.length, "host")}; name one with --host (see berth hosts)`,
  );
}

/** A job's containers are on the hosts that it was placed on. */
async function hostsFor(client: BerthClient, operation: OperationInput): Promise<string[]> {
  if (!("container" in operation && "jobId" in operation.container)) return [await soleHost(client)];
  const { id, state, placement, tasks } = await client.status(operation.container.jobId);
  if (state !== "RUNNING" && state !== "SUSPENDED") {
    throw new Error(`job ${id} is ${state}; a job has a container only while it runs`);
  }
  if (tasks)
    throw new InputError(`job ${id} is an array; name one of its tasks, as "berth queue" lists them`);
  const hosts = [...new Set(placement.map(({ host }) => host))];
  return operation.kind === "commit-container" ? hosts.slice(0, 1) : hosts;
}

function merged(results: readonly OperationResult[]): OperationResult {
  return {
    ok: results.every(({ ok }) => ok),
    error: results.find(({ error }) => error !== null)?.error ?? null,
    items: results.flatMap(({ items }) => items),
  };
}

/** Runs the operations in turn, prints a line for each item, and sets exit status 1 if any failed. */
export async function operate(
  operations: readonly OperationInput[],
  flags: OperationFlags,
): Promise<OperationResult> {
  const results: OperationResult[] = [];
  await withClient(async (client) => {
    for (const operation of operations) {
      checked(Operation, operation);
      const hosts = flags.host === undefined ? await hostsFor(client, operation) : [flags.host];
      const options = { onOutage: noteOutage };
      results.push(
        ...(await Promise.all(hosts.map((host) => client.runOperation(host, operation, options)))),
      );
    }
  }).catch((error) => {
    // If some operations have already run, their results must still be shown.
    if (results.length === 0) throw error;
    results.push({ ok: false, error: messageOf(error), items: [] });
  });
  const result = merged(results);
  if (flags.json) printJson(result);
  else printLines(columns(result.items.map(({ id, outcome, detail }) => [id, outcome, detail ?? ""])));
  if (result.error !== null) note(result.error);
  else if (result.items.length === 0) note("nothing matches");
  if (!result.ok) process.exitCode = 1;
  return result;
}
