import { getopt } from "../../../shared/getopt.ts";
import { listOf } from "../view/flags.ts";
import { SRUN_FLAGS, type SrunFlag } from "./flags.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

export interface GivenFlag {
  flag: SrunFlag;
  /** Empty for a flag that was given without a value. */
  value: string;
  /** The input variable that it came from, if it was not typed. */
  variable?: string;
}

/** The flags and the program of one part of a command line. A heterogeneous step has several, between colons. */
export interface Component {
  /** By the flag's first long name. The last of several counts, and typed flags count over variables. */
  given: Map<string, GivenFlag>;
  argv: string[];
}

/** These lists grow each time that they are given, where any other flag's last value counts. */
const ADDS_UP = /^container-(env|mounts)$/;
/** Slurm takes an empty value, `yes` or a number other than 0 as switching on a flag that has no value. */
const isOn = (value: string) => /^(yes|)$/i.test(value) || Number.parseInt(value, 10) > 0;

function fromVariables(env: Environment): Map<string, GivenFlag> {
  const given = new Map<string, GivenFlag>();
  for (const flag of SRUN_FLAGS) {
    const variable = flag.variables.find((name) => env[name] !== undefined);
    const value = variable && env[variable];
    if (value === undefined || (flag.value === "required" && value === "")) continue;
    if (flag.value || isOn(value)) given.set(flag.name, { flag, value: flag.value ? value : "", variable });
  }
  return given;
}

export function readCommandLine(args: readonly string[], env: Environment): [Component, ...Component[]] {
  const { read, operands } = getopt(args, SRUN_FLAGS, { stopAtOperand: true });
  const given = fromVariables(env);
  for (const { flag, value = "" } of read) {
    const before = ADDS_UP.test(flag.name) ? typed({ given }, flag.name) : undefined;
    given.set(flag.name, { flag, value: before ? `${before},${value}` : value });
  }
  const colon = operands.indexOf(":");
  if (colon === -1) return [{ given, argv: operands }];
  const rest = readCommandLine(operands.slice(colon + 1), env);
  // A part with no program runs the next one's.
  return [{ given, argv: colon > 0 ? operands.slice(0, colon) : rest[0].argv }, ...rest];
}

/** The items of a flag whose value is a list with commas. */
export function listed({ given }: Pick<Component, "given">, name: string): string[] {
  return listOf(given.get(name)?.value) ?? [];
}

/** The value of a flag that was typed, and not read from a variable. */
export function typed({ given }: Pick<Component, "given">, name: string): string | undefined {
  const found = given.get(name);
  return found?.variable ? undefined : found?.value;
}
