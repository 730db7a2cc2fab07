// A step's containers are started by its shepherd. The agent only finds the image, and removes what is left.
import { existsSync, writeFileSync } from "node:fs";
import type { AgentRequest } from "../../events/agent-requests.ts";
import type { ContainerTemplate } from "../../events/step-helper.ts";
import { MINUTE_MS } from "../../shared/units.ts";
import { inDriverOrder } from "../devices/gpu-ids.ts";
import { memberLabel } from "../drivers/container/names.ts";
import { findEngine, podmanOf, removeLabelled } from "../drivers/container/podman.ts";
import { podmanDriver } from "../drivers/container/podman-driver.ts";
import { NO_ENTRYPOINT } from "../drivers/container/run-command.ts";
import type { DriverJob } from "../drivers/driver.ts";
import type { LinuxMember } from "../machine/linux-member.ts";

type Preparation = Extract<AgentRequest, { type: "prepare-step-container" }>;

const stepLabel = (id: string) => `berth.step=${id}`;

export function hasHadContainers(member: LinuxMember): boolean {
  return existsSync(member.directory.stepContainersMark);
}

function podmanFor(member: LinuxMember) {
  const engine = findEngine(member.context.config.container);
  return "missing" in engine ? null : podmanOf(engine, member.forDriver);
}

/** The UUIDs of the GPUs that are named. An index counts the member's own GPUs, in the order of the PCI bus. */
function uuidsOf({ allocation, context }: LinuxMember, gpus: Preparation["gpus"]): string[] {
  const own = inDriverOrder(context.inspector.topology.gpus).filter(({ uuid }) =>
    allocation.gpus.some((gpu) => gpu.uuid === uuid),
  );
  return gpus.flatMap((gpu) => (typeof gpu === "string" ? gpu.split(",") : (own[gpu]?.uuid ?? [])));
}

/** The member as the container driver is to see it: a job with the step's image, mounts and GPUs. */
function asContainerJob(member: LinuxMember, { container, umask, gpus }: Preparation): DriverJob {
  const { command, allocation } = member;
  const ids = uuidsOf(member, gpus);
  return {
    ...member.forDriver,
    command: {
      ...command,
      idle: false,
      shell: { umask },
      spec: { ...command.spec, container, script: undefined, chdir: container.directory },
      allocation: {
        ...allocation,
        gpus: allocation.gpus.filter(({ uuid }) => ids.includes(uuid)),
        mig: allocation.mig.filter((id) => ids.includes(id)),
      },
    },
  };
}

/** It may take as long as an image takes to pull. */
export async function prepareContainer(
  member: LinuxMember,
  request: Preparation,
  gone: AbortSignal,
): Promise<ContainerTemplate> {
  const { config } = member.context;
  if (config.container.engine === "docker" && !podmanFor(member))
    throw new Error(
      "a step's container needs podman, and this host has only Docker; give the image to the whole job instead",
    );
  const driver = podmanDriver(config.container, config.defaults.rlimits, request.softLimits);
  const { steps, env } = await driver.prepare(
    asContainerJob(member, request),
    request.container,
    { steps: [], env: {} },
    gone,
  );
  const [run = []] = steps;
  const image = run.pop() ?? "";
  const format = "--format={{range .Config.Env}}{{println .}}{{end}}";
  const inspected = await podmanFor(member)?.(["image", "inspect", format, image], MINUTE_MS, gone);
  writeFileSync(member.directory.stepContainersMark, "");
  return {
    // The image's entrypoint is not run, as under pyxis.
    run: [...run, NO_ENTRYPOINT, `--label=${stepLabel(request.id)}`],
    image,
    env,
    // An empty one does not count, since a commit leaves the last job's variables so.
    imageVariables: inspected?.stdout.match(/^[^=\n]+(?==.)/gm) ?? [],
    secretNames: Object.keys(member.command.spec.secrets),
  };
}

/** Removes the containers of one step, or of all the member's. A podman that was killed has left its own behind. */
export async function removeContainers(member: LinuxMember, id?: string): Promise<void> {
  const engine = findEngine(member.context.config.container);
  if (!("missing" in engine))
    await removeLabelled(engine, member.forDriver, [memberLabel(member), ...(id ? [stepLabel(id)] : [])]);
}
