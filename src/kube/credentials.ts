import type { Agent, OutgoingHttpHeaders } from 'node:http'
import type { RequestOptions } from 'node:https'
import type { ConnectionOptions } from 'node:tls'
import { KubeConfig } from '@kubernetes/client-node/dist/config.js'
import { type Clock, SECOND } from '../core/clock.ts'

export interface Credentials {
  readonly headers: OutgoingHttpHeaders
  readonly tls: ConnectionOptions
  /** The library's HTTP/1.1 agent, which knows the kubeconfig's proxy. */
  readonly agent: Agent
}

// The library reads files, and may run a program, on every call.
const REUSE_MS = 10 * SECOND

/** Follows a rotated token or certificate with no restart. */
export class CredentialSource {
  #config: KubeConfig
  readonly #clock: Clock
  #current: { credentials: Promise<Credentials>; until: number } | undefined

  constructor(config: KubeConfig, clock: Clock) {
    this.#config = config
    this.#clock = clock
    // The library takes a plain http:// server, such as `kubectl proxy`, only with this set.
    config.clusters = config.clusters.map((cluster) =>
      cluster.server.startsWith('http:') ? { ...cluster, skipTLSVerify: true } : cluster,
    )
  }

  get(): Promise<Credentials> {
    const now = this.#clock.now()
    if (this.#current === undefined || now > this.#current.until) {
      this.#current = { credentials: this.#read(), until: now + REUSE_MS }
    }
    return this.#current.credentials
  }

  /** After a 401. A new KubeConfig also drops the library's own minute-long memory of a token file. */
  expire(): void {
    this.#current = undefined
    const fresh = new KubeConfig()
    fresh.loadFromOptions(this.#config)
    this.#config = fresh
  }

  async #read(): Promise<Credentials> {
    const options: RequestOptions = {}
    await this.#config.applyToHTTPSOptions(options)
    const { ca, cert, key, servername, rejectUnauthorized = true, auth } = options
    const headers = { ...(options.headers as OutgoingHttpHeaders) }
    if (auth) headers.Authorization = `Basic ${Buffer.from(auth).toString('base64')}`
    return {
      headers,
      tls: { ca, cert, key, rejectUnauthorized, ...(servername && { servername }) },
      agent: options.agent as Agent,
    }
  }
}
