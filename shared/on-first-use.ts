import type * as z from "zod";

/**
 * A large schema that is built only once something looks at it, since building them all would take a fifth of a short
 * command's time. `z.lazy` would hide its `shape` and its methods, such as `extend`.
 */
export function onFirstUse<T extends z.ZodType>(build: () => T): T {
  const unbuilt = new Proxy(
    {},
    {
      get(_, field) {
        const built = build();
        // Later uses then cost no more than the built schema's own.
        Object.setPrototypeOf(schema, built);
        return Reflect.get(built, field);
      },
    },
  );
  const schema: T = Object.create(unbuilt);
  return schema;
}
