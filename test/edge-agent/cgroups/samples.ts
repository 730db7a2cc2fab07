/** An allocation on NUMA node 0 with no swap, from only what a test cares about. */
export function allocationOf({ memoryBytes = null, hugepageBytes = null, ...rest } = {}) {
  const onNodeZero = (bytes) => (bytes === null ? [] : [{ node: 0, bytes }]);
  return {
    cpus: [],
    mems: [0],
    memory: onNodeZero(memoryBytes),
    swapBytes: 0,
    hugepages: onNodeZero(hugepageBytes),
    gpus: [],
    mig: [],
    phis: [],
    wholeHost: false,
    ...rest,
  };
}
