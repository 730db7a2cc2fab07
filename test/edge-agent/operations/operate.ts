import { randomUUID } from "node:crypto";
import { configFrom } from "../../../edge-agent/config/load.ts";
import { runOperation } from "../../../edge-agent/operations/run-operation.ts";
import { OperateCommand } from "../../../events/commands.ts";
import { OperationResult } from "../../../events/operations.ts";

export function commandFor(operation, fields = {}) {
  const ref = { tenant: null, requestId: randomUUID() };
  return OperateCommand.parse({
    version: 1,
    type: "operate",
    ref,
    byOperator: true,
    requestedAt: Date.now(),
    operation,
    ...fields,
  });
}

/** Runs a command as an agent with these settings and no jobs would. */
export async function operate(command, settings, context = {}) {
  const config = await configFrom(settings);
  return OperationResult.parse(
    await runOperation(command, { config, jobs: () => [], jobOf: () => null, ...context }),
  );
}

export const outcomes = ({ items }) => Object.fromEntries(items.map(({ id, outcome }) => [id, outcome]));
