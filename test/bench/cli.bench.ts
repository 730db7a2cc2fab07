import { spawnSync } from "node:child_process";
import { berthProgram, TestCluster } from "../support/cluster.ts";

const ROUNDS = 21;

/** Whole commands, in turn with a bare Node, so that all meet the same load. */
export default async function () {
  const cluster = new TestCluster();
  try {
    await cluster.up();
    const { id } = await cluster.finish("--", "true");
    const commands = [
      ["node alone", ["-e", "0"], ""],
      ["berth status", [berthProgram, "status", id], "target: under 200 ms"],
      ["berth submit", [berthProgram, "submit", "--hold", "--", "true"], "until the job is stored"],
      ["berth run -- true", [berthProgram, "run", "--", "true"], "until it has ended"],
    ].map(([name, args, remark]) => ({ name, args, remark, times: [] }));
    const options = { cwd: cluster.work, env: { ...process.env, BERTH_HOME: cluster.home } };
    for (let round = 0; round < ROUNDS; round++) {
      for (const { name, args, times } of commands) {
        const started = performance.now();
        const { status, stderr } = spawnSync(process.execPath, args, options);
        if (status !== 0) throw new Error(`${name} exited ${status}: ${stderr}`);
        times.push(performance.now() - started);
      }
    }
    for (const { name, remark, times } of commands) {
      const [first] = times;
      const median = times.toSorted((a, b) => a - b)[ROUNDS >> 1];
      console.log(
        `${name.padEnd(18)} median ${median.toFixed(0)} ms, first ${first.toFixed(0)} ms  ${remark}`,
      );
    }
  } finally {
    await cluster.destroy();
  }
}
