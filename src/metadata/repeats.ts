import type { IncomingMessage } from 'node:http'
import type { Socket } from 'node:net'
import { LRUCache } from 'lru-cache'
import { type Answer, onTheWire } from './answer.ts'
import type { Place } from './place.ts'

export interface RepeatOptions {
  /** The answer for this caller, if there is one at once. */
  readonly answerFor: (url: string, place: Place) => Answer | undefined
  /** Notes a request and its answer. True if the connection should close after it. */
  readonly note: (place: Place, answer: Answer) => boolean
  /** Gives the connection to the HTTP server, for good. */
  readonly handOver: (socket: Socket) => void
}

// Clients' token requests are a few hundred bytes.
const MAX_BYTES = 2048
const END_OF_HEAD = '\r\n\r\n'
const MORE_TO_COME = ['content-length', 'transfer-encoding', 'expect', 'upgrade']

/**
 * A client library sends the same bytes for every token. What Node's parser and the guards make of them
 * depends on nothing else, so it is remembered, which halves the cost of a request. The caller and its
 * token are looked up afresh each time. Any other bytes go to the parser, and so does all that follows them.
 */
export class Repeats {
  readonly #options: RepeatOptions
  readonly #known = new LRUCache<string, { readonly url: string; readonly keepAlive: boolean }>({ max: 128 })
  readonly #wires = new WeakMap<Answer, { 'keep-alive'?: Buffer; close?: Buffer }>()

  constructor(options: RepeatOptions) {
    this.#options = options
  }

  /** Takes a connection from its first byte. */
  attend(place: Place): void {
    const { socket } = place
    const onEnd = (): void => void socket.end()
    const onData = (bytes: Buffer): void => {
      if (place.state === 'gone') return
      const text = bytes.length <= MAX_BYTES ? bytes.toString('latin1') : undefined
      if (text !== undefined && this.#answer(place, text)) return
      socket.off('data', onData).off('end', onEnd).pause().unshift(bytes)
      place.opening = text
      this.#options.handOver(socket)
      socket.resume()
    }
    socket.on('data', onData).on('end', onEnd).resume()
  }

  /** For a request that passed the guards. It counts only if `opening` is exactly that request, no more and no less. */
  learn(opening: string, { url = '', httpVersion, headers }: IncomingMessage, keepAlive: boolean): void {
    const whole =
      opening.startsWith('GET ') && opening.indexOf(END_OF_HEAD) === opening.length - END_OF_HEAD.length
    if (whole && httpVersion === '1.1' && !MORE_TO_COME.some((name) => name in headers)) {
      this.#known.set(opening, { url, keepAlive })
    }
  }

  #answer(place: Place, text: string): boolean {
    const { socket } = place
    // The HTTP server holds back a client that does not read its answers.
    const request = socket.writableLength === 0 && socket.writable ? this.#known.peek(text) : undefined
    const answer = request && this.#options.answerFor(request.url, place)
    if (request === undefined || answer === undefined) return false

    const connection = this.#options.note(place, answer) || !request.keepAlive ? 'close' : 'keep-alive'
    let wires = this.#wires.get(answer)
    if (wires === undefined) this.#wires.set(answer, (wires = {}))
    socket.write((wires[connection] ??= Buffer.from(onTheWire(answer, connection))))
    if (connection === 'keep-alive') return true
    // Nearly always the kernel has the whole answer by now, and closing at once saves a system call.
    if (socket.writableLength === 0) socket.destroy()
    else socket.destroySoon()
    return true
  }
}
