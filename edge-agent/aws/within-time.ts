import { formatDuration } from "../../shared/units.ts";

/**
 * Puts a time limit on a whole SDK call. The SDK's own timeouts miss a stall in its credentials or in a body.
 */
export function withinTime<T>(
  ms: number,
  call: (options: { abortSignal: AbortSignal }) => Promise<T>,
): Promise<T> {
  const limit = new AbortController();
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(new Error(`no answer within ${formatDuration(ms)}`));
      limit.abort();
    }, ms);
    call({ abortSignal: limit.signal })
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}
