// Stands in for Lambda's runtime: loads one handler from the bundle, and calls it for each message.
const [file, name] = process.argv[3].split(".");
const handler = (await import(`${process.argv[2]}/${file}.mjs`))[name];

process.on("message", async ({ id, event }) => {
  try {
    const result = await handler(event, { awsRequestId: id, getRemainingTimeInMillis: () => 60_000 });
    process.send({ id, result: result ?? null });
  } catch (error) {
    process.send({ id, error: String(error) });
  }
});
process.on("disconnect", () => process.exit());
