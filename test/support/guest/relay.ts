/** One end of TCP connections that travel as `{stream, data}` messages, where null data closes one. */
export class Relay {
  sockets = new Map();

  constructor(send) {
    this.send = send;
  }

  carry(stream, socket) {
    this.sockets.set(stream, socket);
    socket.setNoDelay();
    socket.on("data", (bytes) => this.send({ stream, data: bytes.toString("base64") }));
    socket.on("error", () => {});
    socket.on("close", () => this.sockets.delete(stream) && this.send({ stream, data: null }));
  }

  receive({ stream, data }) {
    const socket = this.sockets.get(stream);
    if (data === null) socket?.end();
    else socket?.write(Buffer.from(data, "base64"));
  }

  close() {
    for (const socket of this.sockets.values()) socket.destroy();
  }
}
