import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { messageOf } from "../../../shared/input-error.ts";
import type { Log } from "../../../shared/log.ts";
import { MINUTE_MS, MiB } from "../../../shared/units.ts";
import { ApiError, type ApiRequest, errorResponse, type Service, unsupported } from "./api.ts";
import { signatureChecker } from "./signature.ts";

const MAX_BODY_BYTES = 16 * MiB;

/** Sends each call to the service that its `x-amz-target` names. A call without one goes to S3. */
export function combineServices(byTarget: Record<string, Service>, s3: Service, log: Log): Service {
  const services = new Map(Object.entries(byTarget));
  return async (request) => {
    const target = request.headers["x-amz-target"];
    try {
      const service = target ? services.get(target.split(".")[0] ?? "") : s3;
      if (!service) throw unsupported(String(target));
      return await service(request);
    } catch (error) {
      if (error instanceof ApiError) return errorResponse(request.headers, error);
      log.error({ err: error, target }, "a call failed");
      return errorResponse(request.headers, new ApiError("InternalFailure", messageOf(error), 500));
    }
  };
}

function readBody(message: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    message.on("data", (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= MAX_BODY_BYTES) chunks.push(chunk);
      else
        reject(new ApiError("RequestEntityTooLarge", `a request holds at most ${MAX_BODY_BYTES} bytes`, 413));
    });
    message.on("end", () => resolve(Buffer.concat(chunks)));
    message.on("error", reject);
  });
}

/**
 * The only way into the cluster from outside: an HTTP server that passes on requests signed with one of its
 * keys.
 */
export function createEndpoint(secret: string, service: Service): Server {
  const callerOf = signatureChecker(secret);

  const answer = async (message: IncomingMessage, response: ServerResponse) => {
    // Only `set-cookie` is ever a list, and nothing reads it.
    const headers = message.headers as ApiRequest["headers"];
    const gone = new AbortController();
    response.on("close", () => response.writableEnded || gone.abort());
    try {
      const [path = "/", ...search] = (message.url ?? "/").split("?");
      const query = new URLSearchParams(search.join("?"));
      const request = {
        method: message.method ?? "GET",
        path,
        query,
        headers,
        body: await readBody(message),
      };
      return await service({ ...request, caller: await callerOf(request), signal: gone.signal });
    } catch (error) {
      return errorResponse(
        headers,
        error instanceof ApiError ? error : new ApiError("BadRequest", messageOf(error)),
      );
    }
  };

  // The long timeout makes clients close idle connections first, so that none writes to one that the server
  // has just closed.
  return createServer({ keepAliveTimeout: 10 * MINUTE_MS }, async (message, response) => {
    const { status, headers, body } = await answer(message, response);
    response.writeHead(status, { ...headers, "content-length": Buffer.byteLength(body) }).end(body);
  });
}
