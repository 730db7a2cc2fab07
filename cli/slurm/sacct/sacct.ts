import type { BerthClient } from "../../../client/client.ts";
import { scriptBytes } from "../../../events/job-spec.ts";
import { InputError } from "../../../shared/input-error.ts";
import { writeBytes } from "../../terminal.ts";
import { ExactError } from "../command.ts";
import { clusterNameOf, namesCluster, viewOf, withCluster } from "../view/cluster.ts";
import { readCommandLine } from "../view/flags.ts";
import { type JobName, parseJobName, splitJobList } from "../view/job-ids.ts";
import { idOf, type JobRow } from "../view/job-row.ts";
import { writeLines } from "../view/output.ts";
import { namesRow } from "../view/read-rows.ts";
import { SIZE_UNITS, type SizeUnits } from "../view/sizes.ts";
import { readSteps } from "../view/step-row.ts";
import { formatTable, listColumns, parseColumns } from "../view/table.ts";
import { type AccountRow, COLUMNS, needsSpec, OTHER_COLUMNS } from "./columns.ts";
import { SACCT_FLAGS, type SacctFlags } from "./flags.ts";
import { periodOf, truncated } from "./period.ts";
import { type Selection, selectRows } from "./select.ts";

const USUAL = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF = "JobID,State,ExitCode";
const LONG = `JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,
  MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,
  Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,
  MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES,
  AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,
  TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,
  TRESUsageOutTot`;

function columnsFor({ brief, long, format }: SacctFlags, written: string[]) {
  const asked = [...written, ...(brief === undefined ? [] : [BRIEF]), ...(long === undefined ? [] : [LONG])];
  const list = (asked.join(",") || format || USUAL).replace(
    /(?<=^|,)all(?=,|$)/gi,
    COLUMNS.map(({ name }) => name).join(","),
  );
  return parseColumns(
    [...COLUMNS, ...OTHER_COLUMNS],
    list,
    (name) => new InputError(`Invalid field requested: "${name}"`),
  );
}

function unitsOf({ units, noConvert }: SacctFlags): SizeUnits {
  if (units === undefined) return noConvert === undefined ? "exact" : "none";
  const letter = units.charAt(0).toUpperCase();
  if (letter && SIZE_UNITS.includes(letter)) return letter;
  throw new InputError(`Invalid unit type '${letter}'. Possible options are '${SIZE_UNITS}'`);
}

function parseNames(list: string): JobName[] {
  return splitJobList(list).map((word) => {
    const name = parseJobName(word);
    if (name) return name;
    throw new ExactError(`sacct: fatal: Bad job/step specified: ${word}`);
  });
}

async function printScripts(client: BerthClient, rows: readonly JobRow[]): Promise<void> {
  const specs = await client.specsOf(
    rows.map(({ job }) => job),
    { script: true },
  );
  for (const [at, row] of rows.entries()) {
    const script = specs[at]?.script;
    await writeLines([`Batch Script for ${idOf(row)}`, "-".repeat(80)]);
    await writeBytes("stdout", script ? scriptBytes(script) : Buffer.from("NONE\n"));
    await writeLines([""]);
  }
}

/** Each job's line and those of its steps, or only the steps that were named. */
async function withSteps(
  client: BerthClient,
  rows: JobRow[],
  { flags, names }: Selection,
): Promise<AccountRow[]> {
  const steps = await readSteps(client, rows);
  if (flags.allocations !== undefined) return rows;
  const hasSteps = names?.some(({ step }) => step !== undefined);
  return rows.flatMap((row, at): AccountRow[] => {
    const wanted = hasSteps
      ? names?.filter((name) => namesRow(name, row)).map(({ step }) => step)
      : undefined;
    const own = steps[at] ?? [];
    return !wanted || wanted.includes(undefined)
      ? [row, ...own]
      : own.filter(({ step }) => wanted.includes(step.id));
  });
}

export async function run(args: string[]): Promise<number> {
  const line = readCommandLine("sacct [OPTIONS]", SACCT_FLAGS, args);
  if (!line) return 0;
  const { flags, all, operands } = line;
  if (flags.helpFormat !== undefined) return writeLines(listColumns(COLUMNS)).then(() => 0);
  if (operands.length > 0) throw new InputError(["Unknown arguments:", ...operands].join("\n "));
  if (flags.script !== undefined && !flags.jobs)
    throw new InputError("--batch-script needs the jobs that -j names");
  // Slurm adds up the lists of a flag that is given several times.
  for (const key of ["jobs", "accounts", "names", "partitions", "qos", "states", "users"] as const)
    flags[key] &&= all(key).join(",");
  const [columns, units, now] = [columnsFor(flags, all("format")), unitsOf(flags), Date.now()];
  const needsSteps =
    flags.allocations === undefined || columns.some(({ name }) => name === "DerivedExitCode");
  const selection: Selection = {
    flags,
    names: flags.jobs === undefined ? undefined : parseNames(flags.jobs),
    period: periodOf(flags, now),
    withSpecs: needsSteps || columns.some(needsSpec),
  };
  await withCluster("sacct: error: Problem talking to the database", undefined, async (client) => {
    const jobs = namesCluster(client, flags.clusters) ? await selectRows(client, selection) : [];
    if (flags.script !== undefined) return printScripts(client, jobs);
    const rows: AccountRow[] = needsSteps ? await withSteps(client, jobs, selection) : jobs;
    for (const row of flags.truncate === undefined ? [] : rows) {
      row.attempt &&= truncated(row.attempt, selection.period, now);
      row.step &&= truncated(row.step, selection.period, now);
    }
    await writeLines(formatTable(columns, rows, viewOf(clusterNameOf(client), units), flags));
  });
  return 0;
}
