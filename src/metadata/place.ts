import type { Socket } from 'node:net'
import type { Cancel } from '../core/clock.ts'
import type { Caller } from '../core/identity.ts'
import type { Workload } from '../core/workload.ts'

/** The connections from one address. */
export interface Source {
  readonly address: string
  readonly admitted: Set<Place>
  /** Oldest first. */
  readonly waiting: Set<Place>
  /** Those of the waiting that have sent something, in that order. A silent one needs no place yet. */
  readonly eager: Set<Place>
}

/** One connection, from its accept to its close. Times are counted in the gate's ticks. */
export class Place {
  readonly socket: Socket
  readonly source: Source
  readonly caller: Caller
  /** `reading`: a request is expected or half here. `idle`: between requests. */
  state: 'waiting' | 'reading' | 'busy' | 'idle' | 'gone' = 'waiting'
  since: number
  /** Requests that have no answer yet. */
  unanswered = 0
  /** Requests in a row that came before the previous answer was written. */
  pipelined = 0
  /** The next answer closes the connection. */
  closing = false
  /** The socket's `bytesRead` when it fell idle. More than that means that a request has begun. */
  bytesAtRest = 0
  /** The bytes with which it went to the HTTP server, until their request has been parsed. */
  opening: string | undefined
  /** Stops collecting what a waiting connection sends, and hands it back to the socket. */
  stopCollecting: (() => void) | undefined
  #polls: Set<() => void> | undefined

  constructor(socket: Socket, source: Source, caller: Caller, tick: number) {
    this.socket = socket
    this.source = source
    this.caller = caller
    this.since = tick
  }

  /** Every open request is a long poll, which can be answered early at no loss. */
  get polling(): boolean {
    return this.unanswered > 0 && this.#polls?.size === this.unanswered
  }

  /** A connection that has no owner is closed after the refusal, so the retry comes on one that can have. */
  identify(): Promise<Workload> {
    return this.caller.identify().catch((error: unknown) => {
      this.closing = true
      throw error
    })
  }

  /** Registers a long poll, with the way to end it. */
  poll(end: () => void): Cancel {
    if (this.state === 'gone' || this.socket.readableEnded) end()
    // A client that closes its side has most likely left.
    if (this.#polls === undefined) this.socket.once('end', () => this.endPolls())
    const polls = (this.#polls ??= new Set()).add(end)
    return () => void polls.delete(end)
  }

  endPolls(): void {
    for (const end of this.#polls ?? []) end()
  }
}
