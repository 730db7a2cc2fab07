export function sum<T>(items: Iterable<T>, amount: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += amount(item);
  return total;
}

/** The first item with the lowest rank. */
export function least<T>(items: Iterable<T>, rank: (item: T) => number): T | undefined {
  let best: T | undefined;
  let lowest = Number.POSITIVE_INFINITY;
  for (const item of items) {
    const value = rank(item);
    if (best === undefined || value < lowest) {
      best = item;
      lowest = value;
    }
  }
  return best;
}

/** Binary search for the first index below `end` that passes, or `end` if none does. All later indexes must pass too. */
export function firstPassing(end: number, passes: (at: number) => boolean): number {
  let low = 0;
  let high = end;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

interface Cache<K, V> {
  get(key: K): V | undefined;
  set(key: K, value: V): unknown;
}

export function cached<K, V>(cache: Cache<K, V>, key: K, make: () => V): V {
  const known = cache.get(key);
  if (known !== undefined) return known;
  const made = make();
  cache.set(key, made);
  return made;
}

/** For a pure function that is often given the same objects many times in a row. */
export function rememberingLast<Args extends unknown[], V>(make: (...args: Args) => V): (...args: Args) => V {
  let last: { args: Args; made: V } | undefined;
  return (...args) => {
    const known = last;
    if (known && args.every((arg, at) => arg === known.args[at])) return known.made;
    last = { args, made: make(...args) };
    return last.made;
  };
}
