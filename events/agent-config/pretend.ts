import * as z from "zod";

export const MAX_PRETEND_GPUS = 16;

const COUNT_ERROR = `the number of GPUs must be a whole number from 1 to ${MAX_PRETEND_GPUS}`;

/** The `pretend` section of the agent's config, which makes it offer made-up hardware in place of its own. */
export const PretendHardware = z.strictObject({
  gpus: z.int(COUNT_ERROR).min(1, COUNT_ERROR).max(MAX_PRETEND_GPUS, COUNT_ERROR).default(8),
  gpuModel: z
    .string()
    .regex(
      /^[A-Za-z0-9][\w .-]{0,39}$/,
      "the GPU model must be up to 40 letters, digits, spaces, dots and dashes",
    )
    .default("A100"),
});
export type PretendHardware = z.infer<typeof PretendHardware>;
