export default {
  roots: ["<rootDir>/test"],
  testMatch: ["**/*.test.ts"],
  extensionsToTreatAsEsm: [".ts"],
  transform: { "\\.ts$": "<rootDir>/test/support/transform.js" },
  setupFiles: ["<rootDir>/test/support/offline.ts"],
  testTimeout: 60_000,
};
