import * as z from "zod";
import { HOUR_MS } from "../../../../shared/units.ts";
import { StartFailure } from "../../driver.ts";
import { Words } from "../engine-driver.ts";
import { isTenantImage, tenantImage } from "../names.ts";
import { type Docker, DockerRefusal, ifAbsent } from "./api.ts";

const Image = z.object({
  Id: z.string(),
  RepoTags: Words,
  Config: z
    .looseObject({
      Entrypoint: Words,
      Cmd: Words,
      Env: Words,
      User: z.string().optional(),
      WorkingDir: z.string().optional(),
      Labels: z.record(z.string(), z.string()).nullish(),
    })
    .nullish()
    .transform((config) => config ?? {}),
});
export type Image = z.infer<typeof Image>;

export async function inspectImage(docker: Docker, name: string): Promise<Image | null> {
  const answer = await docker("GET", `/images/${encodeURIComponent(name)}/json`).catch(ifAbsent);
  return answer === null ? null : Image.parse(JSON.parse(answer));
}

/**
 * All tenants share the daemon's images, and could name one another's by its stored name or its id. An operator
 * shares a committed image by giving it an ordinary name.
 */
function isOpenTo(tenant: string, { Config, RepoTags }: Image): boolean {
  const owner = Config.Labels?.["berth.tenant"] ?? tenant;
  return owner === tenant || (RepoTags ?? []).some((name) => !isTenantImage(name));
}

/** Given no tag, the daemon would pull every one. */
const tagged = (name: string) => (/[:@][^/]*$/.test(name) ? name : `${name}:latest`);

async function pull(docker: Docker, name: string, signal: AbortSignal): Promise<void> {
  const query: [string, string][] = [["fromImage", tagged(name)]];
  const progress = await docker("POST", "/images/create", { query, timeoutMs: HOUR_MS, signal });
  // A failure after the first byte is told only in the last line.
  const last = JSON.parse(progress.trim().split("\n").at(-1) || "{}");
  const failure = z.object({ errorDetail: z.object({ message: z.string() }) }).safeParse(last).data;
  if (failure) throw new DockerRefusal(500, failure.errorDetail.message);
}

/** Tries the tenant's own image of that name, then the host's, and then pulls it with no login. */
export async function resolveImage(
  docker: Docker,
  tenant: string,
  name: string,
  stopped: AbortSignal,
): Promise<Image> {
  const absent = `the image ${name} is not on this host`;
  // A pull under a commit's name would put an image in the place of another tenant's own.
  const mayPull = !isTenantImage(tagged(name.replace(/@.*/, "")));
  try {
    // An id, a digest or a capital letter makes no name that a commit could have had.
    const own = await inspectImage(docker, tenantImage(tenant, name)).catch((error) => {
      if (error instanceof DockerRefusal) return null;
      throw error;
    });
    const found =
      own ??
      (await inspectImage(docker, name)) ??
      (mayPull ? await pull(docker, name, stopped).then(() => inspectImage(docker, name)) : null);
    if (found && isOpenTo(tenant, found)) return found;
  } catch (error) {
    if (error instanceof DockerRefusal) throw new StartFailure("user", `${absent}, and ${error.message}`);
    throw error;
  }
  throw new StartFailure("user", absent);
}
