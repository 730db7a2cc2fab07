import { OperateCommand, type OperationRef } from "../../events/commands.ts";
import { VERSION } from "../../events/names.ts";
import { OperationResult } from "../../events/operations.ts";
import { messageOf } from "../../shared/input-error.ts";
import { jsonBytes } from "../../shared/plain-data.ts";
import { shorten } from "../../shared/text.ts";
import type { AgentContext } from "./member-record.ts";
import { asReason } from "./member-state.ts";
import { MAX_MESSAGE_BYTES } from "./outbox.ts";

const PREFIX = "operation/";
const entryOf = ({ tenant, requestId }: OperationRef) => `${PREFIX}${tenant ?? ""}.${requestId}`;

/**
 * Shortens the details until the result fits in one message. If that is not enough it drops items, successes
 * first.
 */
function shrunkToFit(result: OperationResult): OperationResult {
  let { items } = result;
  const fits = () => jsonBytes(items) < MAX_MESSAGE_BYTES - 8192;
  for (const maxLength of [200, 40, 0]) {
    if (fits()) break;
    items = items.map((item) => ({
      ...item,
      detail: maxLength > 0 && item.detail ? shorten(item.detail, maxLength) : null,
    }));
  }
  if (fits()) return { ...result, items };
  items = items.toSorted((a, b) => Number(a.ok) - Number(b.ok));
  while (!fits()) items = items.slice(0, items.length >> 1);
  const cut = `only ${items.length} of ${result.items.length} results fit in a message; ask in smaller batches`;
  return { ...result, items, error: result.error ?? cut };
}

/** Runs each `operate` command to its end once. A command that a crash cut short is run again. */
export class Operations {
  constructor(private readonly context: AgentContext) {}

  resume(): void {
    for (const value of this.context.journal.valuesUnder(PREFIX)) void this.run(OperateCommand.parse(value));
  }

  async receive(command: OperateCommand): Promise<void> {
    const { journal } = this.context;
    const entry = entryOf(command.ref);
    const done = journal.tombstone(entry);
    if (done !== undefined) return this.answer(command.ref, OperationResult.parse(done));
    if (journal.get(entry) === undefined) {
      journal.put(entry, command);
      void this.run(command);
    }
    await journal.durable();
  }

  private async run(command: OperateCommand): Promise<void> {
    const { journal, machine } = this.context;
    await journal.durable();
    const result = await machine
      .operate(command)
      .then(shrunkToFit, (error: unknown) => ({ ok: false, error: asReason(messageOf(error)), items: [] }));
    journal.bury(entryOf(command.ref), result);
    await journal.flush();
    this.answer(command.ref, result);
  }

  private answer(ref: OperationRef, result: OperationResult): void {
    const { outbox, settings } = this.context;
    outbox.send(entryOf(ref), { version: VERSION, host: settings.host, type: "operated", ref, result });
  }
}
