// Named here so that the bundle holds only this part of the client.
export { GetParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
