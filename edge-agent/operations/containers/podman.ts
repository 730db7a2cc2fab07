import * as z from "zod";
import { HOST_VARIABLES } from "../../../shared/container-variables.ts";
import { HOUR_MS, MINUTE_MS } from "../../../shared/units.ts";
import { usesEntrypoint } from "../../drivers/container/engine-driver.ts";
import { containerName } from "../../drivers/container/names.ts";
import type { Podman } from "../../drivers/container/podman.ts";
import type { DriverJob } from "../../drivers/driver.ts";
import { describeFailure } from "../../drivers/tool.ts";
import type { HostContainer } from "./store.ts";

const Listed = z.object({
  Id: z.string().regex(/^[0-9a-f]+$/),
  Names: z.array(z.string()),
  Image: z.string(),
  ImageID: z.string(),
  State: z.string(),
  Command: z.array(z.string()).nullish(),
  Labels: z.record(z.string(), z.string()).nullish(),
});
type Listed = z.infer<typeof Listed>;

const Words = z
  .array(z.string())
  .nullish()
  .transform((words) => words ?? []);
const Variables = Words.transform(
  (pairs) =>
    new Map(
      pairs.map((pair) => {
        const [name = "", ...value] = pair.split("=");
        return [name, value.join("=")];
      }),
    ),
);
const ImageConfig = z.object({ Env: Variables, Entrypoint: Words, Cmd: Words });
type Variables = z.infer<typeof Variables>;

async function inspect(podman: Podman, kind: "container" | "image", id: string, field: string) {
  const result = await podman([kind, "inspect", `--format={{json ${field}}}`, id], MINUTE_MS);
  if (result.exitCode !== 0) throw new Error(`podman inspect exited ${result.exitCode}`);
  return JSON.parse(result.stdout) as unknown;
}

/** Versions of podman differ in how they read quotes, spaces and `$` in a change. */
const PLAIN_VALUE = /^[\w/:.,=+@%-]*$/;
const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/**
 * podman copies a container's variables into its image, and cannot leave one out. So the job's are set to
 * nothing, or back to the value in the job's own image, since an empty PATH would make the new one useless.
 */
function blankedForJob(names: string[], original: Variables, job: DriverJob): string[] {
  const { env, secrets } = job.command.spec;
  return names.flatMap((name) => {
    if (Object.hasOwn(secrets, name) || /^((BERTH|SLURM|PBS)_|(CUDA|ROCR)_VISIBLE_DEVICES$)/.test(name))
      return `ENV ${name}=`;
    if (!Object.hasOwn(env, name)) return [];
    const value = original.get(name);
    if (value !== undefined && PLAIN_VALUE.test(value)) return `ENV ${name}=${value}`;
    return `ENV ${name}=${name === "PATH" ? DEFAULT_PATH : ""}`;
  });
}

/** A step's container has all of srun's variables, but for those that its image or podman sets. */
function blankedForStep(names: string[], original: Variables): string[] {
  const podmans = [...HOST_VARIABLES, "HOSTNAME", "container"];
  return names.filter((name) => !original.has(name) && !podmans.includes(name)).map((name) => `ENV ${name}=`);
}

/** The changes that undo what Berth set for a job's own container or, with no `job`, for a step's. */
async function undoingChanges(podman: Podman, { Id, ImageID }: Listed, job?: DriverJob): Promise<string[]> {
  const { Env, Entrypoint, Cmd } = ImageConfig.parse(await inspect(podman, "image", ImageID, ".Config"));
  const names = [...Variables.parse(await inspect(podman, "container", Id, ".Config.Env")).keys()];
  const blanked = job ? blankedForJob(names, Env, job) : blankedForStep(names, Env);
  if (job && usesEntrypoint(job)) return blanked;
  return [...blanked, `ENTRYPOINT ${JSON.stringify(Entrypoint)}`, `CMD ${JSON.stringify(Cmd)}`];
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
      const { Id, Names, Image, State, Command, Labels } = listed;
      const name = Names[0] ?? Id;
      const job = jobs.find((each) => containerName(each) === name);
      const member = job ?? jobs.find(({ key }) => key === Labels?.["berth.member"]);
      return {
        ...{ id: Id, name, image: Image, state: State, labels: Labels ?? {}, job, member },
        command: (Command ?? []).join(" "),
        async stop(graceSeconds, timeoutMs) {
          await run(["stop", "--ignore", `--time=${graceSeconds}`, Id], timeoutMs);
        },
        async commit(image, changes, pause) {
          const undoing = member ? await undoingChanges(podman, listed, job) : [];
          const options = [...undoing, ...changes].map((change) => `--change=${change}`);
          // Docker's format keeps ONBUILD, which OCI's drops.
          const args = ["commit", "--quiet", "--format=docker", `--pause=${pause}`, ...options, Id, image];
          return (await run(args, HOUR_MS)).trim();
        },
      };
    });
}
