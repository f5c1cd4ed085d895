import { type IncomingMessage, type ServerResponse, createServer as createHttpServer } from 'node:http'
import { type Server, type Socket, createServer } from 'node:net'
import type { FastifyInstance, FastifyReply } from 'fastify'
import type { Endpoint } from '../core/address.ts'
import { SECOND, within } from '../core/clock.ts'
import { Failure, codeOf } from '../core/failure.ts'
import type { Log } from '../core/telemetry.ts'
import { CHECK_PATH, WHOAMI_PATH } from '../core/whoami.ts'
import { createApp } from '../io/fastify.ts'
import type { HttpClient } from '../io/http.ts'
import { listen } from '../io/listen.ts'
import { type Answer, refusal, refusalFor } from './answer.ts'
import { Gate, type GateOptions, HEAD_TOO_LARGE } from './gate.ts'
import { Guards, MAX_HEAD_BYTES, NOT_GET } from './guards.ts'
import { type PassThrough, isForeignPath, passThrough } from './pass-through.ts'
import type { Place } from './place.ts'
import { Repeats } from './repeats.ts'
import { type RouteOptions, Routes } from './routes.ts'
import { type TokenAnswerOptions, TokenAnswers } from './token-answers.ts'

export interface MetadataOptions extends GateOptions, RouteOptions, TokenAnswerOptions {
  readonly allowHosts: readonly string[]
  readonly passThrough?: PassThrough | undefined
  readonly http: HttpClient
  readonly log: Log
}

export interface Listener {
  readonly endpoint: Endpoint
  /** Stops accepting here. Open connections are served on. */
  close(): void
}

const CODES = ['200', '301', '400', '403', '404', '405', '414', '500', '503', 'other'] as const
const MALFORMED = refusal(400, 'the request is not valid HTTP/1.1')
// Twice the longest that an answer takes.
const DRAIN_MS = 5 * SECOND

export class MetadataServer {
  readonly #options: MetadataOptions
  readonly #guards: Guards
  readonly #tokens: TokenAnswers
  readonly #repeats: Repeats
  readonly #gate: Gate
  readonly #app: FastifyInstance
  readonly #listeners = new Set<Server>()
  readonly #routed = new WeakMap<IncomingMessage, Place>()
  readonly #answered: Record<string, number>

  constructor(options: MetadataOptions) {
    this.#options = options
    this.#guards = new Guards(options.allowHosts, options.log)
    this.#tokens = new TokenAnswers(options)
    this.#answered = options.metrics.tally(
      'podmint_requests_total',
      'Requests answered, by status.',
      'code',
      CODES,
    )

    // The gate keeps the deadlines, with one timer for all connections.
    const http = createHttpServer({
      maxHeaderSize: MAX_HEAD_BYTES,
      requireHostHeader: false,
      keepAliveTimeout: 0,
    })
    // Or Node would drop a request whose client closed its sending side, as netcat does.
    Object.assign(http, { httpAllowHalfOpen: true })
    const handle = (request: IncomingMessage, response: ServerResponse): void =>
      this.#handle(request, response)
    http.on('request', handle).on('checkExpectation', handle)
    http.on('connect', (_request, socket: Socket) => this.#gate.refuse(socket, NOT_GET))
    this.#repeats = new Repeats({
      answerFor: (url, { caller }) => this.#tokens.cached(url, caller),
      note: (place, answer) =>
        this.#gate.begin(place.socket, false) === undefined || this.#note(place, answer),
      handOver: (socket) => http.emit('connection', socket),
    })
    this.#gate = new Gate(options, (place) => this.#repeats.attend(place))
    this.#app = createApp({
      serverFactory: () => http,
      clientErrorHandler: (error, socket) =>
        this.#gate.refuse(socket, codeOf(error) === 'HPE_HEADER_OVERFLOW' ? HEAD_TOO_LARGE : MALFORMED),
      frameworkErrors: (_error, _request, reply) =>
        this.#deliver(reply, refusal(400, 'the path has a malformed percent escape')),
    })
    this.#declareRoutes(new Routes(options, this.#tokens))
  }

  /** May be called for several endpoints, which then share one cap. */
  async listen(endpoint: Endpoint, flag = '--listen'): Promise<Listener> {
    await this.#app.ready()
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => this.#gate.accept(socket))
    const bound = await listen(server, endpoint, flag)
    server.on('error', (error) =>
      this.#options.log.warn({ reason: codeOf(error) }, 'a connection could not be accepted'),
    )
    this.#listeners.add(server)
    return {
      endpoint: bound,
      close: () => {
        if (this.#listeners.delete(server)) server.close()
      },
    }
  }

  /** Stops accepting, answers the requests under way, and closes every connection. */
  async drain(): Promise<void> {
    for (const server of this.#listeners) server.close()
    this.#listeners.clear()
    // The clock's timers hold no process open, and nor does a socket that has nothing left to read.
    const alive = setInterval(() => {}, DRAIN_MS)
    await within(this.#options.clock, DRAIN_MS, this.#gate.drain())
    clearInterval(alive)
    this.#gate.close()
  }

  /** Cached tokens are answered here, before the router, behind the same guards as all else. */
  #handle(request: IncomingMessage, response: ServerResponse): void {
    const place = this.#gate.begin(request.socket, response.socket === null)
    if (place === undefined) return
    const { url = '' } = request
    const { opening } = place
    place.opening = undefined
    const { passThrough: foreign, http } = this.#options

    const unwanted = this.#guards.origin(request)
    if (unwanted === undefined && foreign !== undefined && isForeignPath(url)) {
      return void passThrough(foreign, http, request, place)
        .catch((error: unknown) => this.#refusalFor(error))
        .then((answer) => this.#send(place, response, answer))
    }
    const refused = unwanted ?? this.#guards.contract(request)
    if (refused !== undefined) return this.#send(place, response, refused)
    const cached = this.#tokens.cached(url, place.caller)
    if (cached !== undefined) {
      if (opening !== undefined) this.#repeats.learn(opening, request, response.shouldKeepAlive)
      return this.#send(place, response, cached)
    }
    this.#routed.set(request, place)
    this.#app.routing(request, response)
  }

  #declareRoutes(routes: Routes): void {
    const route = (path: string, answer: (url: string, place: Place) => Answer | Promise<Answer>): void =>
      void this.#app.get(path, async ({ url, raw }, reply) => {
        const place = this.#routed.get(raw)
        if (place !== undefined) this.#deliver(reply, await answer(url, place))
      })
    route('/', () => routes.root)
    route(WHOAMI_PATH, (_url, place) => routes.whoami(place))
    route(CHECK_PATH, (_url, place) => routes.check(place))
    route('/*', (url, place) => routes.metadata(url, place))
    this.#app.setErrorHandler((error, _request, reply) => this.#deliver(reply, this.#refusalFor(error)))
  }

  #refusalFor(error: unknown): Answer {
    const { log } = this.#options
    if (!(error instanceof Failure)) log.error({ err: error }, 'unexpected failure')
    else if (error.kind !== 'invalid' && error.kind !== 'not-found')
      log.warn({ reason: error.message }, 'request refused')
    return refusalFor(error)
  }

  #deliver(reply: FastifyReply, answer: Answer): void {
    const place = this.#routed.get(reply.request.raw)
    if (place !== undefined) this.#send(place, reply.hijack().raw, answer)
  }

  #send(place: Place, response: ServerResponse, answer: Answer): void {
    if (this.#note(place, answer)) response.shouldKeepAlive = false
    response.writeHead(answer.status, answer.headers).end(answer.body)
  }

  /** True if the connection should close after this answer. */
  #note(place: Place, { status }: Answer): boolean {
    const code = status in this.#answered ? status : 'other'
    this.#answered[code] = (this.#answered[code] ?? 0) + 1
    return this.#gate.finish(place)
  }
}
