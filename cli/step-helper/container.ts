import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { askAgent, enclosingJob } from "../../client/agent-channel.ts";
import type { AgentRequestInput } from "../../events/agent-requests.ts";
import type { SoftLimits } from "../../events/job-spec.ts";
import type { Signal } from "../../events/names.ts";
import { ContainerTemplate, type HelperSetup } from "../../events/step-helper.ts";
import type { StepPlan } from "../../events/step-plan.ts";
import { mapLimited } from "../../shared/batches.ts";
import { STEP_CONTAINER_PREFIX, stoppedMark } from "../../shared/container-names.ts";
import { HOST_VARIABLES, passVariables } from "../../shared/container-variables.ts";
import { STEP_GRACE_MS } from "../../shared/signals.ts";
import { containedPids, holdOpen } from "../../shared/system/container-init.ts";
import { newId } from "../../shared/system/new-id.ts";
import { runProcess } from "../../shared/system/run-process.ts";
import { sendSignal } from "../../shared/system/send-signal.ts";
import { MINUTE_MS } from "../../shared/units.ts";
import type { TaskOrder } from "./shepherd.ts";

/** podman passes on only a run of descriptors that starts at 3. */
const FIRST_SPARE_DESCRIPTOR = 3;
const RETRY_MS = 100;
const PODMANS_AT_ONCE = 4;

/** Runs each of a step's tasks on this host in a container of its own. */
export class StepContainers {
  private readonly id = newId();
  private template: ContainerTemplate | null = null;

  constructor(private readonly setup: HelperSetup) {}

  /** `gpus` names the step's GPUs as the member's details do. Returns the function that puts a task in a container. */
  async prepare(
    container: NonNullable<StepPlan["container"]>,
    softLimits: SoftLimits,
    umask: string,
    gpus: readonly string[],
    signal: AbortSignal,
  ) {
    const named = gpus.map((gpu) => (/^\d+$/.test(gpu) ? this.setup.details.gpus.indexOf(gpu) : gpu));
    const request = {
      type: "prepare-step-container",
      id: this.id,
      container,
      umask,
      softLimits,
      gpus: named,
    } as const;
    const template = ContainerTemplate.parse(await this.ask(request, signal));
    this.template = template;
    return (task: TaskOrder, index: number, stepEnv: Record<string, string>) =>
      contained(task, this.nameOf(index), { ...stepEnv, ...task.env }, template, gpus, container.replaces);
  }

  private nameOf(task: number): string {
    return `${STEP_CONTAINER_PREFIX}${this.id}-${task}`;
  }

  /** The helper runs in its member's directory. */
  wasStopped(task: number): boolean {
    return existsSync(stoppedMark(this.nameOf(task)));
  }

  /**
   * The podman that runs a task must not get a signal, since after TERM it exits 0. So the container's processes get
   * it directly, once there are any.
   */
  async signal(signal: Signal, running: ReadonlySet<number>): Promise<void> {
    const { run = [], env } = this.template ?? {};
    const inspect = [...run.slice(0, run.indexOf("run")), "container", "inspect", "--format={{.State.Pid}}"];
    const send = async (task: number) => {
      for (; running.has(task); await sleep(RETRY_MS)) {
        const found = await runProcess([...inspect, this.nameOf(task)], {
          env,
          cwd: "/",
          timeoutMs: MINUTE_MS,
        });
        const init = Number(found.stdout);
        const pids = containedPids(init);
        if (pids.length === 0) continue;
        if (signal !== "TERM") return sendSignal(pids, signal);
        return void holdOpen(init, STEP_GRACE_MS, pids).catch(() => {});
      }
    };
    await mapLimited(running, send, PODMANS_AT_ONCE);
  }

  async remove(): Promise<void> {
    await this.ask({ type: "remove-step-containers", id: this.id });
  }

  private async ask(request: AgentRequestInput, signal?: AbortSignal): Promise<unknown> {
    const job = enclosingJob(this.setup.details.variables);
    if (!job) throw new Error("this host's agent is not running");
    return askAgent(job, request, { signal });
  }
}

/** A container has only the step's GPUs, so CUDA numbers them from 0. A UUID stays as it is. */
function renumbered(visible: string, gpus: readonly string[]): string {
  return visible.replace(/(?<=^|,)\d+(?=,|$)/g, (gpu) => String(gpus.indexOf(gpu)));
}

/** As under Slurm's pyxis, a variable that the image sets keeps the image's value, unless it is in `replaces`. */
function contained(
  task: TaskOrder,
  name: string,
  env: Record<string, string>,
  template: ContainerTemplate,
  gpus: readonly string[],
  replaces: readonly string[],
): TaskOrder {
  const { socket, stdin, input, stdout } = task;
  // ROCm stops reading its list at the first of the job's GPUs that the container lacks.
  const isKept = (variable: string) =>
    variable !== "ROCR_VISIBLE_DEVICES" &&
    (replaces.includes(variable) ||
      !(HOST_VARIABLES.includes(variable) || template.imageVariables.includes(variable)));
  const visible = env.CUDA_VISIBLE_DEVICES && {
    CUDA_VISIBLE_DEVICES: renumbered(env.CUDA_VISIBLE_DEVICES, gpus),
  };
  const variables = Object.entries({ ...env, ...visible }).filter(([variable]) => isKept(variable));
  const passed = passVariables(variables, template.secretNames);
  const options = [
    ...["--rm", `--name=${name}`, ...passed.options, "--env=SLURM_TASK_PID"],
    ...(stdin === "pipe" || input ? ["--interactive"] : []),
    ...(stdout === "terminal" ? ["--tty"] : []),
    ...(socket ? ["--preserve-fds=1", `--env=${socket.variable}`] : []),
  ];
  return {
    ...task,
    argv: [...template.run, ...options, template.image, ...task.argv],
    env: { ...template.env, ...passed.env },
    // podman makes its terminal raw only once it has started, and an end of input before then would be lost.
    stdout: stdout === "plain-terminal" ? "pipe" : stdout === "terminal" ? "raw-terminal" : stdout,
    socket: socket && { ...socket, descriptor: FIRST_SPARE_DESCRIPTOR },
  };
}
