import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http'
import type { Readable } from 'node:stream'
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js'
import { type Clock, SECOND } from '../core/clock.ts'
import { Failure, messageOf, quotable } from '../core/failure.ts'
import type { KubeApi, KubeReply, KubeRequest } from '../core/kube-api.ts'
import { openHttp, retryAfterMsOf, silenceOf } from '../io/http.ts'
import { parseJsonObject, readText } from '../io/streams.ts'
import { CredentialSource, type Credentials } from './credentials.ts'
import { NoHttp2, Sessions } from './sessions.ts'

interface Opened {
  readonly status: number
  readonly headers: IncomingHttpHeaders
  readonly stream: Readable
}

interface Outgoing {
  readonly method: string
  readonly url: URL
  readonly headers: OutgoingHttpHeaders
  readonly body: string | undefined
  readonly signal: AbortSignal
}

const DEADLINE_MS = 10 * SECOND
const MAX_REPLY_BYTES = 128 * 1024 * 1024

export function refusalOf(what: string, reply: Extract<KubeReply<unknown>, { ok: false }>): Failure {
  const { status, message, retryAfterMs } = reply
  const kind = status === 404 ? 'not-found' : status === 401 || status === 403 ? 'denied' : 'unavailable'
  return new Failure(kind, `${what}: the API server answered ${status} (${message})`, { retryAfterMs })
}

/** On HTTP/2, so that a hundred watches share a connection. HTTP/1.1 serves proxies that offer no more. */
export class KubeClient implements KubeApi {
  readonly #server: string
  readonly #credentials: CredentialSource
  #sessions: Sessions | undefined

  constructor(config: KubeConfig, clock: Clock) {
    const cluster = config.getCurrentCluster()
    this.#server = (cluster?.server ?? '').replace(/\/+$/, '')
    this.#credentials = new CredentialSource(config, clock)
    if (this.#server.startsWith('https:') && !cluster?.proxyUrl) {
      this.#sessions = new Sessions(new URL(this.#server).origin, clock)
    }
  }

  /** Fails as bad input if the kubeconfig's credentials cannot be read or its plugin fails. */
  async checkCredentials(): Promise<void> {
    await this.#credentials.get().catch((error: unknown) => {
      throw new Failure(
        'invalid',
        `--kubeconfig: its credentials cannot be read (${quotable(messageOf(error))})`,
      )
    })
  }

  async request<T>(path: string, request: KubeRequest = {}): Promise<KubeReply<T>> {
    const signal = request.signal ?? AbortSignal.timeout(DEADLINE_MS)
    const reply = await this.stream(path, { ...request, signal })
    if (!reply.ok) return reply
    const text = await readText(reply.body, MAX_REPLY_BYTES, 'the reply').catch((error: unknown) => {
      throw this.#silence(error, signal)
    })
    const body = parseJsonObject(text)
    if (body === undefined) throw this.#silence('the reply is not JSON', signal)
    return { ...reply, body: body as T }
  }

  async expect<T>(path: string, request: KubeRequest = {}): Promise<T> {
    const reply = await this.request<T>(path, request)
    if (!reply.ok) throw refusalOf(`${request.method ?? 'GET'} ${path}`, reply)
    return reply.body
  }

  /** Gives a successful reply's body unread, for watches. */
  async stream(path: string, request: KubeRequest & { signal: AbortSignal }): Promise<KubeReply<Readable>> {
    try {
      const { status, headers, stream } = await this.#open(path, request)
      if (status >= 200 && status < 300) return { ok: true, status, body: stream }
      const text = await readText(stream, MAX_REPLY_BYTES, 'the reply')
      if (status === 401) {
        this.#credentials.expire()
        this.#sessions?.retire()
      }
      const { message } = parseJsonObject(text) ?? {}
      const said = quotable(typeof message === 'string' ? message : text)
      return { ok: false, status, message: said, retryAfterMs: retryAfterMsOf(headers) }
    } catch (error) {
      throw this.#silence(error, request.signal)
    }
  }

  /** Whether pings would find a silent server, and since when it has been silent if they did. */
  liveness(): { pinged: boolean; silentSince: number | undefined } {
    return { pinged: this.#sessions !== undefined, silentSince: this.#sessions?.silentSince }
  }

  close(): void {
    this.#sessions?.close()
  }

  #silence(error: unknown, signal: AbortSignal): Failure {
    return new Failure(
      'unavailable',
      `no answer from the API server at ${this.#server} (${silenceOf(error, signal)})`,
    )
  }

  async #open(path: string, request: KubeRequest & { signal: AbortSignal }): Promise<Opened> {
    const { method = 'GET', contentType = 'application/json', signal } = request
    const credentials = await this.#credentials.get()
    const body = request.body === undefined ? undefined : JSON.stringify(request.body)
    const headers = {
      ...credentials.headers,
      accept: 'application/json, */*',
      'user-agent': 'podmint',
      ...(body !== undefined && { 'content-type': contentType, 'content-length': Buffer.byteLength(body) }),
    }
    const outgoing = { method, url: new URL(this.#server + path), headers, body, signal }
    try {
      if (this.#sessions !== undefined) return await openHttp2(this.#sessions, credentials, outgoing)
    } catch (error) {
      if (!(error instanceof NoHttp2)) throw error
      this.#sessions = undefined
    }
    const stream = await openHttp(outgoing.url, { method, headers, signal, agent: credentials.agent }, body)
    return { status: stream.statusCode ?? 0, headers: stream.headers, stream }
  }
}

async function openHttp2(sessions: Sessions, { tls }: Credentials, outgoing: Outgoing): Promise<Opened> {
  const { method, url, headers, body, signal } = outgoing
  const lease = await sessions.lease(tls)
  return new Promise((resolve, reject) => {
    const stream = lease.session.request(
      { ':method': method, ':path': url.pathname + url.search, ...headers },
      { signal, endStream: body === undefined },
    )
    stream.on('error', reject)
    stream.once('response', (reply) => resolve({ status: reply[':status'] ?? 0, headers: reply, stream }))
    stream.once('close', () => {
      lease.release()
      reject(new Error('it closed the connection'))
    })
    if (body !== undefined) stream.end(body)
  })
}
