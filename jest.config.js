export default {
  roots: ["<rootDir>/test"],
  testMatch: ["**/*.test.ts"],
  extensionsToTreatAsEsm: [".ts"],
  transform: { "\\.ts$": "<rootDir>/test/support/transform.js" },
  setupFiles: ["<rootDir>/test/support/offline.ts"],
  testTimeout: 120_000,
  // Most suites wait on real processes, so even two cores are best used by two workers.
  maxWorkers: 2,
};
