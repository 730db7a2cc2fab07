import { jobKey, parseJobKey, VERSION } from "../../events/names.ts";
import type { MemberReport, Report } from "../../events/reports.ts";
import { groupBy } from "../../shared/batches.ts";
import type { JobRecord } from "../../store/job-record.ts";
import type { Control } from "../control.ts";
import { followUp } from "../jobs/follow-up.ts";
import { applyMemberReport, applySpawn, memberOn } from "../jobs/member-reports.ts";
import { updateJobs } from "../jobs/write-jobs.ts";
import { type HostCommand, sendCommands } from "../messages.ts";

export type JobReport = Extract<Report, { type: "member" | "spawn" }>;

function replyTo(
  report: MemberReport,
  job: JobRecord | undefined,
  incarnation: string | undefined,
): HostCommand[] {
  const { host, ref } = report;
  if (report.result) return [{ host, command: { version: VERSION, type: "receipt", ref } }];
  const member = job && memberOn(job, ref, host);
  if ((member && member.result?.cause !== "lost") || incarnation === undefined) return [];
  // A host that was removed and added again can still be running what was written off.
  return [
    {
      host,
      command: { version: VERSION, type: "stop", ref, seq: report.ack + 1, incarnation, graceMs: null },
    },
  ];
}

/** Applies all the reports of one job in one write. A receipt goes out only after that write. */
export async function applyJobReports(
  control: Control,
  reports: readonly JobReport[],
  incarnationOf: (host: string) => string | undefined,
): Promise<void> {
  const groups = [...groupBy(reports, ({ ref }) => jobKey(ref))];
  const results = await updateJobs(
    control,
    groups.map(([key, group]) => ({
      ref: parseJobKey(key),
      change(job) {
        for (const report of group) {
          if (report.type === "member") applyMemberReport(job, report, control.now());
          else applySpawn(job, report);
        }
      },
    })),
  );
  const replies = groups.flatMap(([, group], index) =>
    group.flatMap((report) =>
      report.type === "member"
        ? replyTo(report, results[index]?.after?.value, incarnationOf(report.host))
        : [],
    ),
  );
  await Promise.all([followUp(control, results), sendCommands(control, replies)]);
}
