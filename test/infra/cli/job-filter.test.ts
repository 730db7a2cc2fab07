import { Command } from "commander";
import { defineFilterFlags, filterOf } from "../../../infra/cli/job-filter.ts";

const statesOf = (...args) =>
  filterOf(defineFilterFlags(new Command()).parse(args, { from: "user" }).opts()).states;

test("a state is its name or Slurm's code, in either case", () => {
  expect(statesOf("--state=pd,R", "-s", "Held,OOM")).toEqual(["PENDING", "RUNNING", "HELD", "OUT_OF_MEMORY"]);
  expect(() => statesOf("--state", "runing")).toThrow("the nearest is running");
});
