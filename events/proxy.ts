import type { ClientRequest } from "node:http";
import { BlockList, isIP, type Socket } from "node:net";
import { checkServerIdentity, connect, type PeerCertificate } from "node:tls";
import { HttpsProxyAgent } from "https-proxy-agent";
import { InputError } from "../shared/input-error.ts";

type Environment = Record<string, string | undefined>;

function inRange(address: string, range: string): boolean {
  const [network = "", bits = ""] = range.split("/");
  const version = isIP(network);
  if (version === 0 || isIP(address) !== version || !/^\d+$/.test(bits)) return false;
  if (Number(bits) > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? "ipv4" : "ipv6";
  const list = new BlockList();
  list.addSubnet(network, Number(bits), family);
  return list.check(address, family);
}

/** Whether NO_PROXY exempts an address. An entry is `*`, an address range, or a domain with an optional port. */
export function bypassesProxy(noProxy: string, host: string, port: number): boolean {
  const name = host.toLowerCase().replace(/\.$/, "");
  return noProxy
    .toLowerCase()
    .split(/[\s,]+/)
    .some((entry) => {
      if (entry === "*" || entry === name) return true;
      if (entry.includes("/")) return inRange(name, entry);
      const [, domain, onlyPort] = /^\*?\.?\[?(.+?)\.?\]?(?::(\d+))?$/.exec(entry) ?? [];
      if (!domain || (onlyPort && Number(onlyPort) !== port)) return false;
      return name === domain || (isIP(name) === 0 && name.endsWith(`.${domain}`));
    });
}

class Tunnel extends HttpsProxyAgent<string> {
  constructor(
    proxy: URL,
    private readonly noProxy: string,
  ) {
    super(proxy, { keepAlive: true });
  }

  override async connect(
    request: ClientRequest,
    options: Parameters<HttpsProxyAgent<string>["connect"]>[1],
  ): Promise<Socket> {
    const host = options.host ?? "";
    if (bypassesProxy(this.noProxy, host, options.port)) {
      return connect({ ...options, ...(isIP(host) === 0 && { servername: host }) });
    }
    // Without this check, a proxy's refusal would reach the SDK as if it were the service's answer.
    let status = 0;
    request.once("proxyConnect", (answer: { statusCode: number }) => {
      status = answer.statusCode;
    });
    // If the host is an IP address, the library does not pass it to TLS, which would then check the
    // certificate for "localhost".
    const checked = {
      ...options,
      checkServerIdentity: (_: string, peer: PeerCertificate) => checkServerIdentity(host, peer),
    };
    const socket = await super.connect(request, checked);
    if (status === 200) return socket;
    throw new Error(`the proxy at ${this.proxy.host} refused a tunnel to ${host} with status ${status}`);
  }
}

/**
 * Returns the HTTP agent that honours HTTPS_PROXY and NO_PROXY, which the AWS SDK ignores, or nothing if no
 * proxy is set. Plain HTTP is never proxied, because only a local cluster uses it.
 */
export function proxyAgents(env: Environment = process.env): { httpsAgent?: HttpsProxyAgent<string> } {
  const text = (env.https_proxy || env.HTTPS_PROXY || "").trim();
  if (!text) return {};
  const address = text.includes("://") ? text : `http://${text}`;
  // The value may hold a password, so the message leaves it out.
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address)) {
    throw new InputError("HTTPS_PROXY must be an http or https URL, such as http://proxy.example.com:3128");
  }
  return { httpsAgent: new Tunnel(new URL(address), env.no_proxy || env.NO_PROXY || "") };
}
