import type { OperateCommand, OperationRef } from "../../events/commands.ts";
import { VERSION } from "../../events/names.ts";
import type { OperationResult } from "../../events/operations.ts";
import type { Stored } from "../../store/items.ts";
import { newDueKey } from "../../store/layout.ts";
import type { OperationRecord } from "../../store/pool-records.ts";
import type { Control } from "../control.ts";
import { sendCommands } from "../messages.ts";

/** Sends an operation's command, or once it has a result, publishes that and retires its due row. */
export async function followUpOperation(
  control: Control,
  { value, rev }: Stored<OperationRecord>,
): Promise<void> {
  const { host, command, result, due } = value;
  if (due === null) return;
  if (!result) return sendCommands(control, [{ host, command }]);
  const detail = { version: VERSION, ...command.ref, host, kind: command.operation.kind, result } as const;
  await control.bus.publish([{ type: "Operation Finished", detail }]);
  await control.store.operations.swap(command.ref, { ...value, due: null }, rev);
  await control.store.due.delete(due);
}

export async function startOperation(control: Control, host: string, command: OperateCommand): Promise<void> {
  const { store } = control;
  const sk = newDueKey(control);
  await store.due.put(sk, { type: "operation", ...command.ref, sk });
  const stored = await store.operations.swap(command.ref, { host, command, result: null, due: sk }, 0);
  await (stored ? followUpOperation(control, stored) : store.due.delete(sk));
}

/** The first result stands, and only the host that was asked may give it. */
export async function finishOperation(
  control: Control,
  host: string,
  ref: OperationRef,
  result: OperationResult,
): Promise<void> {
  const { stored, changed } = await control.store.operations.update(ref, (record) =>
    record?.host === host && !record.result ? { ...record, result } : undefined,
  );
  if (stored && changed) await followUpOperation(control, stored);
}
