// Importing the client through this file keeps the rest of it out of the bundle.
export { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
