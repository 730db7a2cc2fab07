import * as z from "zod";
import { HOUR_MS, MINUTE_MS } from "../../../shared/units.ts";
import { usesEntrypoint } from "../../drivers/container/engine-driver.ts";
import { containerName, MEMBER_LABEL } from "../../drivers/container/names.ts";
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

/** podman gives these to every container, and would not replace an empty one. */
const PODMANS_OWN = ["HOME", "HOSTNAME", "TERM", "container"];

/**
 * podman copies a container's variables into its image, and cannot leave one out. So those that the job set are set
 * to nothing, or back to the value in the job's own image, since an empty PATH would make the new one useless.
 */
function blankedVariables(variables: Variables, original: Variables, { command }: DriverJob): string[] {
  return [...variables].flatMap(([name, value]) => {
    const before = original.get(name);
    if (value === before) return [];
    if (Object.hasOwn(command.spec.secrets, name)) return `ENV ${name}=`;
    if (before !== undefined && PLAIN_VALUE.test(before)) return `ENV ${name}=${before}`;
    return PODMANS_OWN.includes(name) ? [] : `ENV ${name}=${name === "PATH" ? DEFAULT_PATH : ""}`;
  });
}

/** The changes that undo what Berth set for a member's own container, or for one of its steps'. */
async function undoingChanges(podman: Podman, { Id, ImageID }: Listed, member: DriverJob, isStep: boolean) {
  const { Env, Entrypoint, Cmd } = ImageConfig.parse(await inspect(podman, "image", ImageID, ".Config"));
  const variables = Variables.parse(await inspect(podman, "container", Id, ".Config.Env"));
  const blanked = blankedVariables(variables, Env, member);
  if (!isStep && usesEntrypoint(member)) return blanked;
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
      const member = job ?? jobs.find(({ key }) => key === Labels?.[MEMBER_LABEL]);
      return {
        ...{ id: Id, name, image: Image, state: State, labels: Labels ?? {}, job, member },
        command: (Command ?? []).join(" "),
        async stop(graceSeconds, timeoutMs) {
          await run(["stop", "--ignore", `--time=${graceSeconds}`, Id], timeoutMs);
        },
        async commit(image, changes, pause) {
          const undoing = member ? await undoingChanges(podman, listed, member, !job) : [];
          const options = [...undoing, ...changes].map((change) => `--change=${change}`);
          // Docker's format keeps ONBUILD, which OCI's drops.
          const args = ["commit", "--quiet", "--format=docker", `--pause=${pause}`, ...options, Id, image];
          return (await run(args, HOUR_MS)).trim();
        },
      };
    });
}
