import { execa } from "execa";
import { projectRoot } from "../support/requires.ts";

const simulation = (...args) =>
  execa("sh", ["scripts/simulation.sh", "--days", ...args], { cwd: projectRoot, reject: false, all: true });

test("over days, jobs get on, tenants get their shares, and a cold instance decides as a warm one", async () => {
  const { all, exitCode } = await simulation("--seeds", "4");
  expect({ all, exitCode }).toEqual({ all: expect.stringContaining("4 passed, 0 failed"), exitCode: 0 });
  expect(Object.keys(JSON.parse(/^judged: (.*)$/m.exec(all)[1])).sort()).toEqual([
    "cold start",
    "drained room",
    "first in line",
    "idle room",
    "order",
    "overdue job",
    "proportion",
    "usage",
  ]);
}, 600_000);

// Each begins at the first seed of the workload that depends on what is taken away.
test.each([
  ["saved usage", "1", "usage"],
  ["the overdue bound", "3", "overdue job"],
  ["planned starts", "4", "drained room"],
  ["saved planned starts", "4", "cold start"],
])(
  "without %s, a rule is broken",
  async (name, from, rule) => {
    const { all, exitCode } = await simulation("--without", name, "--from", from, "--seeds", "20", "--bail");
    expect({ all, exitCode }).toEqual({
      all: expect.stringMatching(new RegExp(`^seed \\d+: ${rule}: .*--days --seed \\d+`, "m")),
      exitCode: 1,
    });
  },
  600_000,
);
