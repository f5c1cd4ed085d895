import type { Socket } from 'node:net'
import { canonicalAddress } from '../core/address.ts'
import type { Cancel, Clock } from '../core/clock.ts'
import type { Identifier } from '../core/identity.ts'
import type { Metrics } from '../core/telemetry.ts'
import { type Answer, onTheWire, refusal } from './answer.ts'
import { MAX_HEAD_BYTES } from './guards.ts'
import { Lingering } from './lingering.ts'
import { Place, type Source } from './place.ts'
import { SocketConnection } from './socket-connection.ts'

export interface GateOptions {
  readonly maxConnections: number
  readonly identifier: Identifier
  readonly clock: Clock
  readonly metrics: Metrics
}

// Ages are counted in ticks, not read from the clock. Each tick is a turn of the event loop, so a
// connection is never called slow because this process was.
const TICK_MS = 100
/** Before a connection that does nothing may have to give way. */
const GRACE_TICKS = 5
/** Before an idle connection gives way even to a source that has more. */
const RESTED_TICKS = 50
/** For a request's headers to arrive, and for a wait in the queue. */
const DEADLINE_TICKS = 100
/** Go's client reuses a connection for 60 s. */
const KEEP_ALIVE_TICKS = 750

export const QUEUE_LENGTH = 2048
/** The last tenth of the places is for sources that hold fewer than this, so a quiet pod finds one free. */
const FEW = 4
/** How many connections of crowded sources are admitted or expired at a time. Each may come straight back. */
const SHARE_PER_TURN = 8
const SHARE_PER_TICK = 50
const MAX_PIPELINED = 32

const FULL = refusal(503, 'too many connections are waiting on this node; try again shortly')
const TOO_SLOW = refusal(408, 'the request did not arrive in time')
export const HEAD_TOO_LARGE = refusal(
  431,
  `the request line and headers are larger than ${MAX_HEAD_BYTES} bytes`,
)

const ignore = (): void => {}

/** The connection cap. Whoever holds the fewest places gets the next, and whoever holds the most gives way. */
export class Gate {
  readonly #options: GateOptions
  readonly #serve: (place: Place) => void
  readonly #places = new Map<Socket, Place>()
  readonly #sources = new Map<string, Source>()
  readonly #eagerSources = new Set<Source>()
  readonly #lingering = new Lingering()
  readonly #shed: Record<
    'idle' | 'slow' | 'long_poll' | 'queue_full' | 'queue_timeout' | 'pipelining',
    number
  >
  #admitted = 0
  #justAccepted = false
  #awaitingCalm = false
  #tick = 0
  #cancelTick: Cancel | undefined
  #drained: (() => void) | undefined

  constructor(options: GateOptions, serve: (place: Place) => void) {
    this.#options = options
    this.#serve = serve
    const { metrics, maxConnections } = options
    metrics.gauge('podmint_connections', 'Connections being served.', () => this.#admitted)
    metrics.gauge('podmint_connections_limit', 'The value of --max-connections.', () => maxConnections)
    metrics.gauge('podmint_connections_queued', 'Connections waiting for a place.', () => this.#queued)
    this.#shed = metrics.tally(
      'podmint_connections_shed_total',
      'Connections closed early or refused.',
      'reason',
      ['idle', 'slow', 'long_poll', 'queue_full', 'queue_timeout', 'pipelining'],
    )
  }

  get #queued(): number {
    return this.#places.size - this.#admitted
  }

  accept(socket: Socket): void {
    this.#justAccepted = true
    const address = canonicalAddress(socket.remoteAddress ?? '')
    if (address === undefined) return void socket.destroy()
    let source = this.#sources.get(address)
    if (source === undefined) {
      source = { address, admitted: new Set(), waiting: new Set(), eager: new Set() }
      this.#sources.set(address, source)
    }
    // The caller is noted now: by the end of a wait the address may be another pod's.
    const caller = this.#options.identifier.open(new SocketConnection(address, socket))
    const place = new Place(socket, source, caller, this.#tick)
    this.#places.set(socket, place)
    socket.on('error', ignore).on('close', () => {
      this.#vacate(place)
      this.#lingering.drop(socket)
      this.#fill()
      this.#noteIfDrained()
    })
    this.#cancelTick ??= this.#options.clock.after(TICK_MS, () => this.#onTick())

    if (source.eager.size === 0 && this.#hasRoomFor(source)) this.#admit(place)
    else this.#enqueue(place)
  }

  /** Notes a request. Undefined if its connection is being dropped. */
  begin(socket: Socket, pipelined: boolean): Place | undefined {
    const place = this.#places.get(socket)
    if (place === undefined) return undefined
    place.pipelined = pipelined ? place.pipelined + 1 : 0
    if (place.pipelined >= MAX_PIPELINED) {
      this.#shed.pipelining++
      this.#vacate(place)
      return void socket.destroy()
    }
    place.unanswered++
    place.state = 'busy'
    place.since = this.#tick
    return place
  }

  /** Notes an answer. True if the connection should close after it, which is how a busy one gives way. */
  finish(place: Place): boolean {
    if (place.state === 'gone') return true
    if (--place.unanswered === 0) {
      place.state = 'idle'
      place.since = this.#tick
      place.bytesAtRest = place.socket.bytesRead
    }
    if (place.closing || this.#drained !== undefined) return true
    const next = this.#nextSource()
    return next !== undefined && place.source.admitted.size >= next.admitted.size
  }

  /** Ends a connection that has no parsed request to answer. */
  refuse(socket: Socket, answer: Answer): void {
    const place = this.#places.get(socket)
    if (place === undefined) return
    const midAnswer = place.unanswered > 0
    this.#vacate(place)
    if (midAnswer || !socket.writable) return void socket.destroy()
    socket.end(onTheWire(answer, 'close')).resume()
    this.#lingering.add(socket, this.#tick)
  }

  /** Resolves when every connection has had its answer and closed. */
  drain(): Promise<void> {
    return new Promise((resolve) => {
      this.#drained = resolve
      this.#noteIfDrained()
    })
  }

  close(): void {
    for (const socket of this.#places.keys()) socket.destroy()
    this.#lingering.dropUpTo(Infinity)
    this.#cancelTick?.()
  }

  #hasRoomFor(source: Source): boolean {
    const { maxConnections } = this.#options
    const reserved = source.admitted.size < FEW ? 0 : Math.floor(maxConnections / 10)
    return this.#admitted < maxConnections - reserved
  }

  #admit(place: Place): void {
    this.#leaveQueue(place)
    this.#admitted++
    place.source.admitted.add(place)
    place.state = 'reading'
    place.since = this.#tick
    this.#serve(place)
  }

  /** A waiting connection is read, so that one whose client gave up leaves the queue at once. */
  #enqueue(place: Place): void {
    const { socket, source } = place
    let early = Buffer.alloc(0)
    const collect = (chunk: Buffer): void => {
      if (early.length + chunk.length > MAX_HEAD_BYTES) return this.refuse(socket, HEAD_TOO_LARGE)
      early = Buffer.concat([early, chunk])
      source.eager.add(place)
      this.#eagerSources.add(source)
      this.#fill()
    }
    const abandon = (): void => void socket.destroy()
    socket.on('data', collect).on('end', abandon)
    place.stopCollecting = () => {
      socket.off('data', collect).off('end', abandon).pause()
      if (early.length > 0) socket.unshift(early)
    }
    source.waiting.add(place)

    if (this.#queued <= QUEUE_LENGTH) return
    let longest = source
    for (const other of this.#sources.values()) if (other.waiting.size > longest.waiting.size) longest = other
    const [oldest = place] = longest.waiting
    this.#shed.queue_full++
    this.refuse((longest === source ? place : oldest).socket, FULL)
  }

  #leaveQueue(place: Place): void {
    const { source, stopCollecting } = place
    if (stopCollecting === undefined) return
    place.stopCollecting = undefined
    stopCollecting()
    source.waiting.delete(place)
    source.eager.delete(place)
    // Going to the back makes sources that hold equally many take turns.
    if (this.#eagerSources.delete(source) && source.eager.size > 0) this.#eagerSources.add(source)
  }

  #vacate(place: Place): void {
    const { source } = place
    if (!this.#places.delete(place.socket)) return
    this.#leaveQueue(place)
    if (source.admitted.delete(place)) this.#admitted--
    if (source.admitted.size + source.waiting.size === 0) this.#sources.delete(source.address)
    place.state = 'gone'
    place.endPolls()
    place.caller.close()
  }

  #nextSource(): Source | undefined {
    if (this.#eagerSources.size === 0) return undefined
    let next: Source | undefined
    for (const source of this.#eagerSources)
      if (!next || source.admitted.size < next.admitted.size) next = source
    return next
  }

  /** Gives places to those who wait, making room where a connection can give way. */
  #fill(crowdShare = 0): void {
    for (let source = this.#nextSource(); source !== undefined; source = this.#nextSource()) {
      const [first] = source.eager
      if (source.admitted.size >= FEW && crowdShare <= 0) return this.#fillWhenCalm()
      if (first !== undefined && this.#hasRoomFor(source)) {
        this.#admit(first)
        crowdShare--
      } else if (!this.#makeRoomFor(source)) return
    }
  }

  /**
   * The kernel's own queue is first come, first served, and Node takes one connection from it a turn. A pod
   * that reconnects as fast as it is served would fill that queue ahead of its neighbours. So a source
   * with many places gets more only after a turn in which the kernel had nothing for us, or at a tick.
   */
  #fillWhenCalm(): void {
    if (this.#awaitingCalm) return
    this.#awaitingCalm = true
    setImmediate(() => {
      const calm = !this.#justAccepted
      this.#awaitingCalm = this.#justAccepted = false
      this.#fill(calm ? SHARE_PER_TURN : 0)
    })
  }

  #makeRoomFor(needy: Source): boolean {
    let victim: Place | undefined
    let best = -1
    for (const source of this.#sources.values()) {
      const held = source.admitted.size
      for (const place of source.admitted) {
        const age = this.#ageOf(place)
        const idle = place.state === 'idle'
        const spare = age >= GRACE_TICKS && (place.state !== 'busy' || place.polling)
        if (!spare || (held < needy.admitted.size && !(idle && age >= RESTED_TICKS))) continue
        // From the largest source; there, an idle one before a slow or polling one; then the oldest.
        const rank = (2 * held + Number(idle)) * KEEP_ALIVE_TICKS + Math.min(age, KEEP_ALIVE_TICKS - 1)
        if (rank > best) [victim, best] = [place, rank]
      }
    }
    if (victim !== undefined) this.#dismiss(victim)
    return victim !== undefined
  }

  /** Also notices an idle connection on which the next request has begun. */
  #ageOf(place: Place): number {
    if (place.state === 'idle' && place.socket.bytesRead !== place.bytesAtRest) {
      place.state = 'reading'
      place.since = this.#tick
    }
    return this.#tick - place.since
  }

  /** A long poll gets the current value, a slow request 408, and an idle connection is just closed. */
  #dismiss(place: Place): void {
    const { state, socket } = place
    this.#shed[state === 'busy' ? 'long_poll' : state === 'idle' ? 'idle' : 'slow']++
    if (state === 'reading' && socket.bytesRead > 0) return this.refuse(socket, TOO_SLOW)
    this.#vacate(place)
    if (state === 'busy') this.#lingering.add(socket, this.#tick)
    else socket.destroy()
  }

  #noteIfDrained(): void {
    if (this.#places.size + this.#lingering.size === 0) this.#drained?.()
  }

  #onTick(): void {
    this.#tick++
    const draining = this.#drained !== undefined
    const floor = draining ? -1 : this.#places.size - SHARE_PER_TICK
    for (const place of this.#places.values()) if (this.#places.size > floor) this.#expire(place, draining)
    this.#lingering.dropUpTo(this.#tick - GRACE_TICKS)
    this.#fill(SHARE_PER_TICK)

    const empty = this.#places.size + this.#lingering.size === 0
    this.#cancelTick = empty ? undefined : this.#options.clock.after(TICK_MS, () => this.#onTick())
  }

  #expire(place: Place, draining: boolean): void {
    const age = this.#ageOf(place)
    if (place.state === 'waiting' && age >= DEADLINE_TICKS) {
      this.#shed.queue_timeout++
      this.refuse(place.socket, FULL)
    } else if (place.state === 'idle' && age >= (draining ? GRACE_TICKS : KEEP_ALIVE_TICKS)) {
      this.#vacate(place)
      place.socket.destroy()
    } else if ((place.state === 'reading' && age >= DEADLINE_TICKS) || (draining && place.polling)) {
      this.#dismiss(place)
    }
  }
}
