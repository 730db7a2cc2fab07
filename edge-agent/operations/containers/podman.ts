import * as z from "zod";
import { STEP_CONTAINER_PREFIX } from "../../../shared/container-names.ts";
import { SYSTEM_PATH } from "../../../shared/system/find-program.ts";
import { HOUR_MS, MINUTE_MS } from "../../../shared/units.ts";
import { variablesIn, Words } from "../../drivers/container/engine-driver.ts";
import { containerName, MEMBER_LABEL } from "../../drivers/container/names.ts";
import type { Podman } from "../../drivers/container/podman.ts";
import { NO_ENTRYPOINT } from "../../drivers/container/run-command.ts";
import type { DriverJob } from "../../drivers/driver.ts";
import { describeFailure } from "../../drivers/tool.ts";
import type { HostContainer } from "./store.ts";

const Listed = z.object({
  Id: z.string().regex(/^[0-9a-f]+$/),
  Names: z.array(z.string()),
  Image: z.string(),
  ImageID: z.string(),
  State: z.string(),
  Pid: z.number().optional(),
  Command: Words,
  Labels: z.record(z.string(), z.string()).nullish(),
});
type Listed = z.infer<typeof Listed>;

const Variables = Words.transform(variablesIn);
const ImageConfig = z.object({ Env: Variables, User: z.string().optional(), Entrypoint: Words, Cmd: Words });
const ContainerConfig = z.object({ Env: Variables, CreateCommand: z.array(z.string()) });

async function inspect(podman: Podman, kind: "container" | "image", id: string) {
  const result = await podman([kind, "inspect", "--format={{json .Config}}", id], MINUTE_MS);
  if (result.exitCode !== 0) throw new Error(`podman inspect exited ${result.exitCode}`);
  return JSON.parse(result.stdout) as unknown;
}

/** Versions of podman differ in how they read quotes, spaces and `$` in a change. */
function restoring(name: string, value: string): string {
  if (!/[\s"'\\$]/.test(value)) return `ENV ${name}=${value}`;
  throw new Error(
    `the job has replaced the image's ${name}, whose value podman cannot be given back; add --change 'ENV ${name}=VALUE'`,
  );
}

/**
 * podman copies a container's variables into its image, and cannot leave one out. So each that Berth gave it is set
 * to nothing. One that a program needs, such as PATH, goes back to what it would have been without the job.
 */
function blankedVariables(
  container: z.infer<typeof ContainerConfig>,
  image: z.infer<typeof ImageConfig>,
  changes: readonly string[],
): string[] {
  const changed = changes.map((change) => /^ENV[\s=]+([^\s=]+)/i.exec(change)?.[1]);
  const given = new Set(container.CreateCommand.map((word) => /^--env=([^=]+)/.exec(word)?.[1]));
  const isRoot = /^(0|root)?(:|$)/.test(image.User ?? "");
  const defaults = new Map(Object.entries({ PATH: SYSTEM_PATH, TERM: "xterm", HOME: isRoot ? "/root" : "" }));
  return [...container.Env].flatMap(([name, value]) => {
    const before = image.Env.get(name);
    if (!given.has(name) || value === before) return [];
    return restoring(name, changed.includes(name) ? "" : (before ?? defaults.get(name) ?? ""));
  });
}

/** The changes that undo what Berth set for a member's own container, or for one of its steps'. */
async function undoingChanges(
  podman: Podman,
  { Id, ImageID }: Listed,
  changes: readonly string[],
): Promise<string[]> {
  const image = ImageConfig.parse(await inspect(podman, "image", ImageID));
  const container = ContainerConfig.parse(await inspect(podman, "container", Id));
  const blanked = blankedVariables(container, image, changes);
  if (!container.CreateCommand.includes(NO_ENTRYPOINT)) return blanked;
  const { Entrypoint, Cmd } = image;
  return [...blanked, `ENTRYPOINT ${JSON.stringify(Entrypoint ?? [])}`, `CMD ${JSON.stringify(Cmd ?? [])}`];
}

/** The containers in one user's store. `jobs` are that user's. */
export async function podmanContainers(podman: Podman, jobs: readonly DriverJob[]): Promise<HostContainer[]> {
  const run = async (args: string[], timeoutMs: number) => {
    const result = await podman(args, timeoutMs);
    if (result.exitCode !== 0) throw new Error(describeFailure(`podman ${args[0]}`, result));
    return result.stdout;
  };
  return z
    .array(Listed)
    .parse(JSON.parse(await run(["ps", "--all", "--no-trunc", "--format=json"], MINUTE_MS)))
    .map((listed) => {
      const { Id, Names, Image, State, Pid, Command, Labels } = listed;
      const name = Names[0] ?? Id;
      const job = jobs.find((each) => containerName(each) === name);
      // An image passes its labels on to any container that is made from it, but not a name.
      const stepOf = name.startsWith(STEP_CONTAINER_PREFIX) && Labels?.[MEMBER_LABEL];
      const member = job ?? jobs.find(({ key }) => key === stepOf);
      return {
        ...{ id: Id, name, image: Image, state: State, labels: Labels ?? {}, job, member },
        init: member?.pids().find((pid) => pid === Pid),
        command: (Command ?? []).join(" "),
        async stop(graceSeconds, timeoutMs) {
          await run(["stop", "--ignore", `--time=${graceSeconds}`, Id], timeoutMs);
        },
        async commit(image, changes, pause) {
          const undoing = member ? await undoingChanges(podman, listed, changes) : [];
          const options = [...undoing, ...changes].map((change) => `--change=${change}`);
          // Docker's format keeps ONBUILD, which OCI's drops.
          const args = ["commit", "--quiet", "--format=docker", `--pause=${pause}`, ...options, Id, image];
          return (await run(args, HOUR_MS)).trim();
        },
      };
    });
}
