import type { Socket } from 'node:net'

const MOST = 256

/** Connections that have had their last answer. Closing one with unread input at once would destroy that answer. */
export class Lingering {
  /** Oldest first, each with the tick at which it came. */
  readonly #sockets = new Map<Socket, number>()

  get size(): number {
    return this.#sockets.size
  }

  add(socket: Socket, tick: number): void {
    this.#sockets.set(socket, tick)
    const [oldest] = this.#sockets.keys()
    if (oldest !== undefined && this.#sockets.size > MOST) this.drop(oldest)
  }

  drop(socket: Socket): void {
    if (this.#sockets.delete(socket)) socket.destroy()
  }

  dropUpTo(tick: number): void {
    for (const [socket, since] of this.#sockets) {
      if (since > tick) return
      this.drop(socket)
    }
  }
}
