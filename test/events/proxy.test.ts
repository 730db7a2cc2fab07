import fc from "fast-check";
import { clientConfig } from "../../events/connection.ts";
import { bypassesProxy, proxyAgents } from "../../events/proxy.ts";

test.each([
  ["*", "sqs.us-east-1.amazonaws.com", true],
  ["amazonaws.com", "sqs.us-east-1.amazonaws.com", true],
  [".AmazonAWS.com", "amazonaws.com", true],
  ["localhost, *.amazonaws.com", "s3.amazonaws.com.", true],
  ["amazonaws.com:443", "s3.amazonaws.com", true],
  ["amazonaws.com:80", "s3.amazonaws.com", false],
  ["aws.com", "s3.amazonaws.com", false],
  ["", "s3.amazonaws.com", false],
  [" , ", "s3.amazonaws.com", false],
  ["10.0.0.0/8", "10.2.3.4", true],
  ["10.0.0.0/8", "11.2.3.4", false],
  ["10.0.0.0/99", "10.2.3.4", false],
  ["3.4", "10.2.3.4", false],
  ["fd00::/8", "fd12::1", true],
  ["::1", "::1", true],
  ["[::1]:443", "::1", true],
])("NO_PROXY=%s exempts %s: %s", (noProxy, host, exempt) => {
  expect(bypassesProxy(noProxy, host, 443)).toBe(exempt);
});

test("any NO_PROXY can be read", () => {
  const text = fc.string({ unit: fc.constantFrom(..."a1.:/*[], ", "::", "10.0.0.0") });
  fc.assert(
    fc.property(text, fc.oneof(fc.ipV4(), fc.ipV6(), fc.domain()), (noProxy, host) => {
      expect(bypassesProxy(`${noProxy},${host}`, host, 443)).toBe(true);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("a proxy needs no scheme, and a bad one is refused without its password", () => {
  expect(proxyAgents({})).toEqual({});
  expect(proxyAgents({ https_proxy: "127.0.0.1:3128" }).httpsAgent.proxy.href).toBe("http://127.0.0.1:3128/");
  expect(() => proxyAgents({ HTTPS_PROXY: "socks5://me:hunter2@127.0.0.1" })).toThrow(
    /^(?!.*hunter2).*http or https/,
  );
});

test("a local cluster is never proxied, and time limits do not displace the proxy", () => {
  process.env.https_proxy = "http://127.0.0.1:9";
  try {
    const local = clientConfig({ region: "r", endpoint: "http://127.0.0.1:1" });
    expect(local.requestHandler).toEqual({});
    const { requestHandler } = clientConfig({ region: "r" }, { requestTimeout: 5 });
    expect(Object.keys(requestHandler)).toEqual(["requestTimeout", "httpsAgent"]);
  } finally {
    delete process.env.https_proxy;
  }
});
