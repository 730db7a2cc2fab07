import { awsServices } from "./aws/services.ts";
import { settingsFrom } from "./environment.ts";
import { createHandlers } from "./handlers.ts";
import { createLog } from "./log.ts";

// One bundle serves all four functions. What is made here lasts between warm calls.
const settings = settingsFrom(process.env);
export const { intake, pass, reports, tick } = createHandlers(
  awsServices(settings, createLog(settings.table)),
);
