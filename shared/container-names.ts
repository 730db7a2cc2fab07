export const STEP_CONTAINER_PREFIX = "berth-step-";

/**
 * The file in a member's directory which says that an operator has stopped this container. Its program may exit 0 on
 * TERM, though its work is not done, so the container is then given the status of one that TERM has killed.
 */
export const stoppedMark = (container: string) => `stopped.${container}`;
export const STOPPED_STATUS = 143;
