// The names of processes that run beside a job's own. A signal to the job leaves them out, whether the agent
// sends it or the watchdog.

/** Berth's own: one for the member, and one for each step on the host. */
export const STARTER_NAME = "berth-steps";
export const SHEPHERD_NAME = "berth-step";
/** The commands that have a front end. Each shows its own name in `ps`. */
export const FRONT_END_NAMES = ["srun", "pbsdsh"];

/** These pass signals on to a step's tasks, which get the job's signal themselves. */
export const STEP_RELAYS = [STARTER_NAME, SHEPHERD_NAME, ...FRONT_END_NAMES];
/** So do these, in a job whose steps have containers. */
export const CONTAINER_RELAYS = ["podman", "conmon", "podman-init", "init", "catatonit"];

/** Where one of Apptainer's starters is their parent, these serve its container's files. */
export const FILE_SERVERS = ["squashfuse_ll", "squashfuse", "fuse-overlayfs", "fuse2fs", "gocryptfs"];
export const APPTAINER_STARTERS = ["starter", "starter-suid"];
