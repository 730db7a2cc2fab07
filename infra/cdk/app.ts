import { App } from "aws-cdk-lib";
import { DeploySettings } from "../admin/deployment-record.ts";
import { DEFAULT_CLUSTER } from "../admin/names.ts";
import { BerthStack } from "./stack.ts";

const app = new App({ analyticsReporting: false });
// The context is an object when it comes from cdk.json, and JSON text when it comes from `--context`.
const given: unknown = app.node.tryGetContext("berth") ?? {};
const settings = typeof given === "string" ? JSON.parse(given) : given;
new BerthStack(app, DeploySettings.parse({ name: DEFAULT_CLUSTER, ...settings }));
