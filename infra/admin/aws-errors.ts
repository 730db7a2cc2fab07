export function isError(error: unknown, name: string): boolean {
  return error instanceof Error && error.name === name;
}

/** Undefined where the call fails with the named error, so that a step that is already done can be run again. */
export async function unlessError<T>(name: string, call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (isError(error, name)) return undefined;
    throw error;
  }
}
