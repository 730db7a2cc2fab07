/** These describe the user on the host, so the image's own values are kept unless the job sets them. */
export const HOST_VARIABLES = ["HOME", "PATH", "USER", "LOGNAME", "SHELL", "PWD", "TMPDIR"];
/**
 * These paths and settings would change podman itself, or the loader that starts it, so the job's values go to the
 * container as arguments. Each is named in full, since a key such as STORAGE_ACCOUNT_KEY must not go that way.
 */
const ENGINE_VARIABLES = new RegExp(
  `^(${[
    "HOME|PATH|USER|LOGNAME|TMPDIR",
    "XDG_(RUNTIME_DIR|(CACHE|CONFIG|DATA)_HOME)",
    "LD_(PRELOAD|LIBRARY_PATH|AUDIT|DEBUG|DEBUG_OUTPUT|PROFILE|SHOW_AUXV|TRACE_LOADED_OBJECTS)",
    "CONTAINER_(HOST|CONNECTION|SSHKEY)",
    "CONTAINERS_((REGISTRIES_|SSH_|STORAGE_)?CONF|CONF_OVERRIDE|HELPER_BINARY_DIR)",
    "_CONTAINERS_(ROOTLESS_[GU]ID|USERNS_CONFIGURED)",
    "STORAGE_(DRIVER|OPTS)",
    "DBUS_(SESSION|SYSTEM)_BUS_ADDRESS",
  ].join("|")})$`,
);

/**
 * The options that give a container these variables, and those of them that podman must find in its own environment.
 * Anyone can read a command line, so a value goes there only when it must, and a secret never does.
 */
export function passVariables(variables: readonly [string, string][], secretNames: readonly string[]) {
  const asArgument = (name: string) => ENGINE_VARIABLES.test(name) && !secretNames.includes(name);
  return {
    options: variables.map(([name, value]) =>
      asArgument(name) ? `--env=${name}=${value}` : `--env=${name}`,
    ),
    env: Object.fromEntries(variables.filter(([name]) => !asArgument(name))),
  };
}
