/** `npm run test:slow` runs these. Most boot virtual machines, or install or restart Berth. */
const SLOW = [
  "**/guest.test.ts",
  "**/chaos/*.test.ts",
  "**/simulation/kernel.test.ts",
  "**/e2e/{aws-on-moto,containers,health,install,mpi,mpi-networks,restart,sick-gpus,systemd-host,upgrade}.test.ts",
  "**/upgrade/handlers.test.ts",
  "**/{functions/outages,admin/shared-role}.test.ts",
  "**/slurm/*.e2e.test.ts",
  "**/infra/packages/*.test.ts",
  "**/web/*.e2e.test.ts",
];
/** `npm run test:simulations` runs these. They need no installed tool, so CI runs them while it installs those. */
const SIMULATIONS = ["**/simulation/{simulation,days}.test.ts", "**/{bench/scale,functions}/faults.test.ts"];
const ALL = ["**/*.test.ts"];
const SUITES = {
  quick: [...ALL, ...[...SLOW, ...SIMULATIONS].map((pattern) => `!${pattern}`)],
  slow: SLOW,
  simulations: SIMULATIONS,
};

export default {
  roots: ["<rootDir>/test"],
  testMatch: SUITES[process.env.BERTH_SUITES] ?? ALL,
  extensionsToTreatAsEsm: [".ts"],
  transform: { "\\.ts$": "<rootDir>/test/support/transform.js" },
  globalSetup: "<rootDir>/test/support/certificates.ts",
  setupFiles: ["<rootDir>/test/support/offline.ts"],
  testSequencer: "<rootDir>/test/support/sequencer.js",
  testTimeout: 120_000,
  // Most suites wait on real processes, so even two cores are best used by two workers.
  maxWorkers: 2,
};
