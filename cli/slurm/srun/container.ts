import { posix } from "node:path";
import type { StepPlanInput } from "../../../events/step-plan.ts";
import { InputError } from "../../../shared/input-error.ts";
import type { CommandContext } from "../context.ts";
import { type Component, listed, typed } from "./command-line.ts";
import { shown } from "./values.ts";

/** Reads pyxis's `[USER@][REGISTRY#]IMAGE[:TAG]` as podman names an image. */
function parseImage(text: string): string {
  if (/^\.{0,2}\/|\.(sqsh|squashfs|sif)$/.test(text)) {
    throw new InputError(
      `--container-image: ${shown(text)} is a file; name an image that podman has on the hosts or can pull`,
    );
  }
  const image = text
    .replace(/^(docker|dockerd|podman):\/\//, "")
    .replace(/^[^@#/]+@(?=[^#]*#)/, "")
    .replace("#", "/");
  if (/^\w[\w.:/@+-]{0,511}$/.test(image)) return image;
  throw new InputError(`--container-image: "${shown(text)}" is not an image's name, such as debian:12`);
}

/** Reads `SOURCE[:TARGET[:FLAGS]]`, in which `+` joins the flags. */
function parseMount(text: string, cwd: string) {
  const [written = "", target, flags = "", extra] = text.split(":");
  const source = posix.resolve(cwd, written);
  if (written === "" || extra !== undefined || !(target || source).startsWith("/"))
    throw new InputError(`--container-mounts: "${shown(text)}" is not a mount such as /data:/data:ro`);
  return { source, target: target || source, readOnly: flags.split("+").includes("ro") };
}

/** Where a container with these mounts sees a path of the host's, if it does. */
function seenThrough(
  mounts: readonly { source: string; target: string }[],
  path: string,
): string | undefined {
  const mount = mounts.findLast(({ source }) => !/^\.\.(\/|$)/.test(posix.relative(source, path)));
  return mount && posix.join(mount.target, posix.relative(mount.source, path));
}

/** The container that pyxis's flags ask for, if any. */
export function containerOf(
  { given }: Component,
  { cwd, env }: Pick<CommandContext, "cwd" | "env">,
  say: (message: string) => void,
): StepPlanInput["container"] {
  const image = given.get("container-image")?.value;
  if (image === undefined) {
    if (given.has("container-name"))
      throw new InputError("--container-name needs --container-image, since no container outlives its step");
    for (const name of ["container-mounts", "container-workdir"].filter((each) => given.has(each)))
      say(`Warning: ignoring --${name} because there is no --container-image`);
    return undefined;
  }
  if (given.has("container-name")) say("Warning: ignoring --container-name; each step starts from its image");
  const home = given.has("container-mount-home") && !given.has("no-container-mount-home") && env.HOME;
  const mounts = [...(home ? [home] : []), ...listed({ given }, "container-mounts")].map((mount) =>
    parseMount(mount, cwd),
  );
  const chdir = typed({ given }, "chdir");
  const directory =
    given.get("container-workdir")?.value ?? (chdir && seenThrough(mounts, posix.resolve(cwd, chdir)));
  if (chdir && !directory)
    say(`Warning: ignoring --chdir because the container does not mount ${shown(chdir)}`);
  return {
    image: parseImage(image),
    mounts,
    directory: directory || undefined,
    replaces: [...listed({ given }, "container-env"), ...(home ? ["HOME"] : [])],
  };
}
