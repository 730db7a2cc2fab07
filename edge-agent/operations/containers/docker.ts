import * as z from "zod";
import { isInit } from "../../../shared/system/container-init.ts";
import { HOUR_MS } from "../../../shared/units.ts";
import { type Docker, ifAbsent } from "../../drivers/container/docker/api.ts";
import { withoutGate } from "../../drivers/container/docker/gate.ts";
import { inspectImage } from "../../drivers/container/docker/images.ts";
import { containerName } from "../../drivers/container/names.ts";
import type { DriverJob } from "../../drivers/driver.ts";
import type { HostContainer } from "./store.ts";

const Listed = z.object({
  Id: z.string().regex(/^[0-9a-f]+$/),
  Names: z.array(z.string()).nullish(),
  Image: z.string(),
  ImageID: z.string(),
  State: z.string(),
  Command: z.string(),
  Labels: z.record(z.string(), z.string()).nullish(),
});

/**
 * The settings of the job's own image, to save in place of the gate and the job's user. The daemon takes whatever
 * is left empty from the container, so each of these needs a value.
 */
async function originalConfig(docker: Docker, imageId: string): Promise<object> {
  const config = (await inspectImage(docker, imageId))?.Config ?? {};
  const { Entrypoint, User, WorkingDir } = config;
  return { ...config, Entrypoint: Entrypoint ?? [], User: User || "0", WorkingDir: WorkingDir || "/" };
}

export async function dockerContainers(docker: Docker, jobs: readonly DriverJob[]): Promise<HostContainer[]> {
  const answer = await docker("GET", "/containers/json", { query: [["all", "1"]] });
  return z
    .array(Listed)
    .parse(JSON.parse(answer))
    .map(({ Id, Names, Image, ImageID, State, Command, Labels }) => {
      const name = Names?.[0]?.replace(/^\//, "") ?? Id;
      const job = jobs.find((each) => containerName(each) === name);
      return {
        ...{ id: Id, name, state: State, labels: Labels ?? {}, job, member: job },
        init: job?.pids().find(isInit),
        image: job?.command.spec.container?.image ?? Image,
        command: job ? withoutGate(Command) : Command,
        async stop(graceSeconds, timeoutMs) {
          const query: [string, string][] = [["t", `${graceSeconds}`]];
          await docker("POST", `/containers/${Id}/stop`, { query, timeoutMs }).catch(ifAbsent);
        },
        async commit(image, changes, pause) {
          const [, repository = image, tag = "latest"] = /^(.*):([^:/]+)$/.exec(image) ?? [];
          // The label keeps other tenants from the image, so an inherited one must not stand.
          const owner = job ? [`LABEL berth.tenant=${job.command.ref.tenant}`] : [];
          const query: [string, string][] = [
            ...Object.entries({ container: Id, repo: repository, tag, pause: `${pause}` }),
            ...[...changes, ...owner].map((change): [string, string] => ["changes", change]),
          ];
          const body = job ? await originalConfig(docker, ImageID) : {};
          const made = await docker("POST", "/commit", { query, body, timeoutMs: HOUR_MS });
          return z
            .object({ Id: z.string() })
            .parse(JSON.parse(made))
            .Id.replace(/^sha256:/, "");
        },
      };
    });
}
