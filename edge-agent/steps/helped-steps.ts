import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { type Signal, VERSION } from "../../events/names.ts";
import { type HelperOrder, parseStepRecords } from "../../events/step-helper.ts";
import { batches } from "../../shared/batches.ts";
import { LIMITS } from "../../shared/limits.ts";
import { jsonBytes } from "../../shared/plain-data.ts";
import { readStat } from "../../shared/system/proc.ts";
import {
  CONTAINER_RELAYS,
  SHEPHERD_NAME,
  STARTER_NAME,
  STEP_RELAYS,
} from "../../shared/system/process-names.ts";
import { KiB, MiB, SECOND_MS } from "../../shared/units.ts";
import type { LinuxMember } from "../machine/linux-member.ts";
import type { MemberSteps } from "../machine/member-steps.ts";
import { hasHadContainers, removeContainers } from "./containers.ts";
import { askHelper, endHelper, startHelper } from "./helper-process.ts";
import { helperSetupOf } from "./helper-setup.ts";

const ANSWER_MS = 2 * SECOND_MS;
/** The helper answers an invitation only when it has tried to connect. */
const DIAL_MS = 20 * SECOND_MS;
const MACHINERY = [STARTER_NAME, SHEPHERD_NAME];

/** The agent's handle on a member's step helper. It holds nothing that a restart of the agent would lose. */
export class HelpedSteps implements MemberSteps {
  private starting: Promise<void> | null = null;
  private isEnding = false;
  /** After a restart the records are all sent again, which is harmless. */
  private reportedBytes = 0;

  constructor(private readonly member: LinuxMember) {}

  ensureHelper(): Promise<void> {
    if (this.member.isKilled) return Promise.reject(new Error("the job has ended on this host"));
    const start = async () => {
      if ((await askHelper(this.member, { type: "ping" }, ANSWER_MS)) !== undefined) return;
      await startHelper(this.member);
      if (this.isEnding) await this.order({ type: "job-ending" });
    };
    this.starting ??= start().finally(() => {
      this.starting = null;
    });
    return this.starting;
  }

  async order(order: HelperOrder): Promise<string | null | undefined> {
    if (order.type !== "invite") return askHelper(this.member, order, ANSWER_MS);
    await this.ensureHelper();
    return askHelper(this.member, order, DIAL_MS);
  }

  async signal(signal: Signal): Promise<void> {
    await this.order({ type: "signal-tasks", signal });
  }

  async noteEnding(): Promise<void> {
    this.isEnding = true;
    await this.order({ type: "job-ending" });
  }

  async noteResize(): Promise<void> {
    const { allocation, details } = await helperSetupOf(this.member);
    await this.order({ type: "resized", allocation, details });
  }

  isRelay(pid: number): boolean {
    const name = readStat(pid)?.name ?? "";
    return STEP_RELAYS.includes(name) || (CONTAINER_RELAYS.includes(name) && hasHadContainers(this.member));
  }

  isMachinery(pid: number): boolean {
    return MACHINERY.includes(readStat(pid)?.name ?? "");
  }

  isStarter(pid: number): boolean {
    return readStat(pid)?.name === STARTER_NAME;
  }

  reportRecords(): boolean {
    const { command, context, directory, key } = this.member;
    if (command.ref.member !== 0) return false;
    const from = this.reportedBytes;
    const lines = this.unreportedLines(directory.stepRecords);
    this.reportedBytes += lines.length;
    const groups = batches(parseStepRecords(lines.toString()), {
      count: LIMITS.stepsPerReport,
      bytes: 64 * KiB,
      bytesOf: jsonBytes,
    });
    for (const [at, steps] of groups.entries()) {
      const report = { version: VERSION, host: context.config.host.name, ref: command.ref, steps } as const;
      context.events?.report(`${key}/steps/${from}/${at}`, { ...report, type: "steps" });
    }
    return lines.length > 0;
  }

  async untilStarted(): Promise<void> {
    await this.starting?.catch(() => {});
  }

  async finish(): Promise<void> {
    await endHelper(this.member);
    while (this.reportRecords());
    if (hasHadContainers(this.member)) await removeContainers(this.member);
  }

  private unreportedLines(path: string): Buffer {
    const file = openSync(path, "a+", 0o600);
    try {
      const bytes = Buffer.alloc(Math.max(0, Math.min(MiB, fstatSync(file).size - this.reportedBytes)));
      if (bytes.length > 0) readSync(file, bytes, { position: this.reportedBytes });
      return bytes.subarray(0, bytes.lastIndexOf("\n") + 1);
    } finally {
      closeSync(file);
    }
  }
}
