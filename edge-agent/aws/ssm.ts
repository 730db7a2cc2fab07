// Importing the client through this file keeps the rest of it out of the bundle.
export { GetParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
