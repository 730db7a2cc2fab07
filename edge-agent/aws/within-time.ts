import { formatDuration } from "../../shared/units.ts";

/** Bounds a whole SDK call. A cut link can stall its credentials or its body, which the SDK's timeouts miss. */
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
