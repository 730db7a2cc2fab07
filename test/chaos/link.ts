import { once } from "node:events";
import { connect, createServer } from "node:net";

/** A loopback TCP relay between one agent and the control plane, which can be cut. */
export class Link {
  /** Writes and connections that a cut has swallowed. */
  swallowed = 0;
  #cut = null;
  #sockets = new Set();

  /** `target` gives the control plane's port, which a restart may change. */
  static async open(target) {
    const link = new Link();
    link.server = createServer({ noDelay: true }, (near) => link.#relay(near, target()));
    await once(link.server.listen(0, "127.0.0.1"), "listening");
    link.endpoint = `http://127.0.0.1:${link.server.address().port}`;
    return link;
  }

  /** "reset" refuses at once, as a firewall does; "silent" takes the bytes and never answers. */
  cut(manner) {
    this.#cut = manner;
    if (manner === "reset") this.#hangUp();
  }

  /** A connection that has lost bytes cannot go on. */
  mend() {
    this.#cut = null;
    this.#hangUp();
  }

  close() {
    this.server.close();
    this.#hangUp();
  }

  #hangUp() {
    for (const socket of this.#sockets) socket.destroy();
  }

  #relay(near, port) {
    if (this.#cut === "reset") {
      this.swallowed++;
      return near.resetAndDestroy();
    }
    const far = connect({ port, host: "127.0.0.1", noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      this.#sockets.add(from);
      from.on("data", (bytes) => (this.#cut ? this.swallowed++ : to.write(bytes)));
      from.on("error", () => {});
      from.on("close", () => {
        this.#sockets.delete(from);
        to.end();
      });
    }
  }
}
