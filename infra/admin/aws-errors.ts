export function isError(error: unknown, name: string): boolean {
  return error instanceof Error && error.name === name;
}

/**
 * Returns undefined if the call fails with the named error, so that work that is already done can be
 * repeated.
 */
export async function unlessError<T>(name: string, call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (isError(error, name)) return undefined;
    throw error;
  }
}
