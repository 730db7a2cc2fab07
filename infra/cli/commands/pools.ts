import { type Command, Option } from "commander";
import { PoolName } from "../../../events/names.ts";
import { PoolRecord } from "../../../functions/store/pool-records.ts";
import type { Store } from "../../../functions/store/store.ts";
import { formatDuration, parseDuration } from "../../../shared/units.ts";
import { checked } from "../../admin/checked.ts";
import { listPools, removePool, setPool } from "../../admin/records.ts";
import { withClient } from "../connect.ts";
import { asOperator } from "../operator.ts";
import { columns, printJson, printLines } from "../terminal.ts";

const readPools = () => withClient(({ link }) => listPools(link.store));
const change = (work: (store: Store) => Promise<void>) =>
  asOperator("change pools", ({ link }) => work(link.store));

function print(pools: PoolRecord[]): void {
  const rows = pools.map(({ pool, policy, handOnAfterMs }) => [pool, policy, formatDuration(handOnAfterMs)]);
  printLines(columns([["POOL", "POLICY", "HAND ON AFTER"], ...rows]));
}

export function define(command: Command): void {
  command
    .command("list", { isDefault: true })
    .description("List the pools")
    .option("--json", "print JSON")
    .action(async ({ json }: { json?: boolean }) => (json ? printJson : print)(await readPools()));

  command
    .command("set")
    .description("Make a pool, or change the settings that are given")
    .argument("<name>")
    .addOption(
      new Option("--policy <name>", "how jobs are laid over its hosts").choices(
        PoolRecord.shape.policy.unwrap().options,
      ),
    )
    .option(
      "--hand-on-after <duration>",
      "how long a job waits here before its next pool gets it",
      parseDuration,
    )
    .action(async (name: string, flags: { policy?: PoolRecord["policy"]; handOnAfter?: number }) => {
      const settings = { policy: flags.policy, handOnAfterMs: flags.handOnAfter };
      await change((store) => setPool(store, checked("name", PoolName, name), settings));
      print((await readPools()).filter(({ pool }) => pool === name));
    });

  command
    .command("remove")
    .description("Remove a pool that has no hosts and no waiting jobs")
    .argument("<name>")
    .action((name: string) => change((store) => removePool(store, name)));
}
