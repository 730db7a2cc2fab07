import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { configFrom, loadConfig, resolveConfig } from "../../../edge-agent/config/load.ts";
import { allowsUser } from "../../../edge-agent/config/users.ts";
import { AgentSettings } from "../../../events/agent-config/schema.ts";
import { isMapping } from "../../../shared/document/document.ts";
import { parseDocument } from "../../../shared/document/parse.ts";
import { InputError } from "../../../shared/input-error.ts";
import { GiB, MiB } from "../../../shared/units.ts";
import { projectRoot } from "../../support/requires.ts";
import { tree } from "../discovery/machine.ts";

const parse = (text) => parseDocument(Buffer.from(text), "agent.yaml");
const resolved = async (text, as = {}) => (await resolveConfig(await parse(text), as)).config;
const paths = (value) =>
  Object.entries(value).flatMap(([key, inner]) => [
    key,
    ...(isMapping(inner) ? paths(inner).map((path) => `${key}.${path}`) : []),
  ]);
const DEFAULTS = AgentSettings.encode(AgentSettings.parse({}));

test("a job that names no grace period gets 30 s", async () => {
  expect((await resolved("version: 1")).jobs.grace).toBe(30_000);
});

test("values are read as people write them, and paths are relative to the file", async () => {
  const root = tree({
    vntype: "\r\nbigmem\r\n",
    "agent.yaml": `
host: {typeFile: vntype}
stateDir: state
jobs: {grace: 2m30s, prologue: {command: /etc/pro logue}}
cpus: {exclude: [0, 4-5]}
defaults: {memory: 1.5 GB, swap: unlimited, rlimits: {nofile: 1024:4096, stack: 8M, memlock: unlimited}}`,
  });
  const config = await loadConfig(join(root, "agent.yaml"));
  expect(config).toMatchObject({
    host: { name: hostname(), type: "bigmem" },
    stateDir: join(root, "state"),
    connection: join(root, "cluster.json"),
    jobs: { grace: 150_000, prologue: { command: ["/etc/pro logue"], timeout: 60_000 } },
    cpus: { exclude: [0, 4, 5] },
    defaults: { memory: 1.5 * GiB, swap: null },
  });
  expect(config.defaults.rlimits).toEqual({
    nofile: { soft: 1024, hard: 4096 },
    stack: { soft: 8 * MiB, hard: 8 * MiB },
    memlock: { soft: "unlimited", hard: "unlimited" },
  });
  expect(AgentSettings.parse(AgentSettings.encode(config))).toEqual(config);
});

test.each([
  [
    { name: "cpu1" },
    { host: { type: null }, users: ["a", "b"], memory: { reserve: { percent: 1, amount: GiB } } },
  ],
  [
    { name: "GPU-07.example.org" },
    { host: { type: "gpu" }, users: ["c"], memory: { reserve: { percent: 1, amount: 8 * GiB } } },
  ],
  [{ name: "gpu-09" }, { host: { type: "gpu" }, users: ["a", "b"] }],
  [{ name: "other", type: "gpu" }, { users: ["c"] }],
])("overrides for %j", async (as, expected) => {
  const text = `
users: [a, b]
memory: {reserve: {percent: 1, amount: 1G}}
overrides:
  - {hosts: ["gpu-0?"], set: {host: {type: gpu}}}
  - {types: [gpu], exceptHosts: [gpu-09], set: {users: [c], memory: {reserve: {amount: 8G}}}}`;
  expect(await resolved(text, as)).toMatchObject(expected);
});

test.each([
  ["overides: []", "line 1: overides: is not a known key; the nearest is overrides"],
  [
    "cgroups:\n  memory:\n    swapiness: 1",
    "line 3: cgroups.memory.swapiness: is not a known key; the nearest is swappiness",
  ],
  [
    "overrides:\n- hosts: [elsewhere]\n  set:\n    cpus: {exlude: 0}",
    "line 4: overrides[0].set.cpus.exlude: is not a known key; the nearest is exclude",
  ],
  ["", "is empty; for the defaults, write version: 1"],
  ["jobs: {max: '8'}", 'must be a number, not "8"; remove the quotes'],
  ["version: 2", "version: must be 1, not 2"],
  ["heartbeatInterval: 30", 'heartbeatInterval: "30" has no unit'],
  ["jobs: {killTimeout: 30d}", "jobs.killTimeout: must be between 10ms and 24d"],
  ["jobs: {prologue: {command: ['']}}", "jobs.prologue.command"],
  ["cpus: {hyperthreads: yes}", 'must be true or false, not "yes"'],
  ["cpus: {exclude: 3-1}", "is not a list of ids"],
  ["memory: {reserve: {percent: 101}}", "must be at most 100, not 101"],
  ["defaults: {rlimits: {nofile: '9:1'}}", 'defaults.rlimits.nofile: "9:1" has a soft limit above'],
  ["condor: {stagingBase: tmp}", "must be an absolute path"],
  ["- a", "must be a mapping of keys to values, not a list"],
  ['{"cgroup_prefix": "x", "cgroup": {}}', "berth-agent import-pbs"],
])("refuses %j", (text, message) => expect(resolved(text)).rejects.toThrow(message));

test.each([
  ["/no/such.yaml", "cannot read /no/such.yaml: there is no such file"],
  ["/", "it is a directory"],
  ["/dev/zero", "larger than the limit of 1 MiB"],
])("refuses the file %s", (path, message) => expect(loadConfig(path)).rejects.toThrow(message));

test("any value at any key is taken or refused cleanly, and what is taken can be printed", () => {
  const value = fc.oneof(
    fc.jsonValue({ maxDepth: 2 }),
    fc.constantFrom("1G", "5s", "0-3", "unlimited", 0, [], {}),
  );
  return fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...paths(DEFAULTS), "overrides"),
      value,
      fc.boolean(),
      async (path, leaf, inOverride) => {
        const set = path.split(".").reduceRight((inner, key) => ({ [key]: inner }), leaf);
        const config = await resolved(JSON.stringify(inOverride ? { overrides: [{ set }] } : set)).catch(
          (error) => error,
        );
        if (!(config instanceof InputError))
          expect(AgentSettings.parse(AgentSettings.encode(config))).toEqual(config);
      },
    ),
    { seed: 2, numRuns: 500 },
  );
});

test("no glob lets a job run as uid 0", () => {
  const allows = (users, name, uid) => allowsUser(configFrom({ users }), { name, uid });
  expect([
    allows(undefined, "ann", 1000),
    allows(["root"], "root", 0),
    allows(["lab-*"], "lab-1", 5),
  ]).toEqual([true, true, true]);
  expect([
    allows(undefined, "root", 0),
    allows(["*", "root"], "toor", 0),
    allows(["lab-*"], "ann", 5),
  ]).toEqual([false, false, false]);
});

describe("the example config", () => {
  const example = readFileSync(join(projectRoot, "edge-agent/config/agent.example.yaml"), "utf8");
  const uncommented = example.replace(/^( *)# (?=[a-z]\w*: )/gm, "$1");

  test("gives the defaults as it stands, and with every setting uncommented", async () => {
    expect(await resolved(example)).toEqual(configFrom());
    expect(await resolved(uncommented)).toEqual(configFrom());
  });

  test("shows every setting", async () => {
    expect(paths((await parse(uncommented)).value).sort()).toEqual(paths(DEFAULTS).sort());
  });

  test("shows overrides that work", async () => {
    const config = await resolved(example.replace(/^# {3}/gm, ""), { name: "gpu-1" });
    expect(config.memory.reserve.amount).toBe(8 * GiB);
  });
});
