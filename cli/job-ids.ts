import type { BerthClient } from "../client/client.ts";
import { parseArray } from "../client/job-input/array.ts";
import { within } from "../client/job-input/values.ts";
import { InputError } from "../shared/input-error.ts";
import { arraySize, hasIndex, indexAt, taskId } from "../shared/job-array.ts";
import { LIMITS } from "../shared/limits.ts";
import { quoted } from "../shared/text.ts";

type Jobs = Pick<BerthClient, "spec" | "status">;

/** As in Slurm, indexes that the array does not have are skipped. */
async function tasksNamed(client: Jobs, arrayId: string, indexes: string): Promise<string[]> {
  const written = quoted(`${arrayId}_[${indexes}]`);
  const wanted = within(`job ${arrayId}`, () => parseArray(indexes));
  const { tasks } = await client.status(arrayId);
  const array = tasks && (await client.spec(arrayId, { script: false }))?.array;
  if (!array) throw new InputError(`job ${arrayId} is not an array; give its id alone`);
  const ids: string[] = [];
  for (let position = 0, size = arraySize(wanted); position < size; position++) {
    const index = indexAt(wanted, position);
    if (hasIndex(array, index) && ids.push(taskId(arrayId, index)) > LIMITS.namedTasks) {
      throw new InputError(
        `${written} names more than the limit of ${LIMITS.namedTasks} tasks; name fewer, or the whole array`,
      );
    }
  }
  if (ids.length === 0) throw new InputError(`${written} names no task that the array has`);
  return ids;
}

/** Splits at commas, except inside brackets: `a,b` is two items, and `a_[3-4,7]` is one. */
export function splitIds(words: readonly string[]): string[] {
  return words.flatMap((word) => word.match(/(?:\[[^[\]]*\]|[^,])+/g) ?? [word]);
}

/** The ids that one item names: `a`, or some tasks of an array as `a_[3-4,7]`. */
export async function expandId(client: Jobs, item: string): Promise<string[]> {
  const [, arrayId, indexes = ""] = /^([^_]+)_\[(.*)\]$/.exec(item) ?? [];
  return arrayId === undefined ? [item] : tasksNamed(client, arrayId, indexes);
}

export async function expandIds(client: Jobs, words: readonly string[]): Promise<string[]> {
  const ids: string[] = [];
  for (const item of splitIds(words)) ids.push(...(await expandId(client, item)));
  return ids;
}
