import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findEngine } from "../../edge-agent/drivers/container/podman.ts";
import { notInstalled } from "../../edge-agent/drivers/tool.ts";
import { findProgram } from "../../shared/system/find-program.ts";

const engine = findEngine({ podman: "podman" });
export const podmanMissing =
  ("missing" in engine && notInstalled(engine.missing)) ||
  (!findProgram("busybox") && "busybox-static is not installed");

/** A podman that keeps each user's images and state in a folder of the test's, with an image `box` of busybox alone. */
export function createStore(uids) {
  const directory = fs.mkdtempSync(join(tmpdir(), "berth-pod-"));
  fs.chmodSync(directory, 0o755);
  const program = join(directory, "podman");
  const script = [
    // Unlike dash, bash passes on variables whose names it cannot use itself.
    "#!/bin/bash",
    // These would name folders of whoever runs the tests, which the store's user cannot enter.
    "unset XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME",
    `export HOME=${directory}/$(id -u); export XDG_RUNTIME_DIR=$HOME/run CONTAINERS_REGISTRIES_CONF=${directory}/registries.conf`,
    `exec ${engine.command[0]} --storage-driver vfs --root $HOME/data --runroot $HOME/run/storage --tmpdir $HOME/run/tmp --network-config-dir $HOME/net --events-backend none "$@"`,
  ];
  fs.writeFileSync(program, script.join("\n"), { mode: 0o755 });
  fs.writeFileSync(
    join(directory, "registries.conf"),
    'unqualified-search-registries = []\n[[registry]]\nlocation = "docker.io"\nblocked = true\n',
  );

  const bin = join(directory, "image/bin");
  fs.mkdirSync(bin, { recursive: true });
  fs.copyFileSync(findProgram("busybox"), join(bin, "busybox"));
  for (const name of ["sh", "cat", "echo", "sleep", "env", "touch", "dd", "grep", "mknod", "pwd", "false"])
    fs.symlinkSync("busybox", join(bin, name));
  const archive = join(directory, "image.tar");
  execFileSync("tar", ["-C", join(directory, "image"), "-cf", archive, "."]);

  const podman = (uid, ...args) =>
    execFileSync(program, [...engine.command.slice(1), ...args], {
      uid,
      gid: uid,
      cwd: "/",
      encoding: "utf8",
      stdio: "pipe",
    }).trim();
  for (const uid of uids) {
    fs.mkdirSync(join(directory, `${uid}/run`), { recursive: true, mode: 0o700 });
    execFileSync("chown", ["-R", `${uid}:${uid}`, join(directory, `${uid}`)]);
    podman(uid, "import", "--change", 'CMD ["echo", "the default"]', archive, "box");
  }
  return {
    program,
    directory,
    podman,
    remove() {
      for (const uid of uids) {
        podman(uid, "rm", "--all", "--force", "--time=0");
        // This also ends the process that holds the user's namespace.
        podman(uid, "system", "migrate");
      }
      fs.rmSync(directory, { recursive: true, force: true });
    },
  };
}
