import { userInfo } from "node:os";
import { Command } from "commander";
import { defineFilterFlags, filterOf } from "../../cli/job-filter.ts";

const filter = (...args) => filterOf(defineFilterFlags(new Command()).parse(args, { from: "user" }).opts());
const statesOf = (...args) => filter(...args).states;

test("a state is its name or Slurm's code, in either case", () => {
  expect(statesOf("--state=pd,R", "-s", "Held,OOM")).toEqual(["PENDING", "RUNNING", "HELD", "OUT_OF_MEMORY"]);
  expect(() => statesOf("--state", "runing")).toThrow("the nearest is running");
});

test("squeue's spellings give the same filter", () => {
  expect(filter("--me", "-t", "PD", "--states=R", "-n", "x", "--partition", "p", "--nodelist=h")).toEqual({
    user: userInfo().username,
    states: ["PENDING", "RUNNING"],
    name: "x",
    pool: "p",
    host: "h",
  });
});

test.each([
  [["-u", "ana,bob"], "--user takes one name"],
  [["-p", "a", "-p", "b"], "--pool takes one name"],
  [["--nodelist", "gpu-[1-2]"], "--host takes one name"],
  [["-s", "usr1"], "berth signal ID usr1"],
])("%j is refused", (args, message) => {
  expect(() => filter(...args)).toThrow(message);
});
