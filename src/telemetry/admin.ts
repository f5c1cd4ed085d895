import { createServer } from 'node:http'
import type { Endpoint } from '../core/address.ts'
import { listen } from '../io/listen.ts'
import type { PrometheusMetrics } from './metrics.ts'

export interface AdminOptions {
  readonly endpoint: Endpoint
  readonly metrics: PrometheusMetrics
  /** Why the process is not ready; undefined when it is. */
  notReady(): string | undefined
}

export interface Admin {
  readonly endpoint: Endpoint
  close(): void
}

/** Its own listener, outside the connection cap, so that probes pass while the cap is full. */
export async function startAdmin(options: AdminOptions): Promise<Admin> {
  const { metrics } = options
  const server = createServer((request, response) => {
    const send = (status: number, text: string, type = 'text/plain; charset=utf-8'): void =>
      void response.writeHead(status, { 'content-type': type }).end(text)

    const path = request.url?.split('?')[0]
    if (path === '/healthz') return send(200, 'ok\n')
    if (path === '/metrics') return void metrics.scrape().then((text) => send(200, text, metrics.contentType))
    if (path !== '/readyz') return send(404, 'not found\n')
    const reason = options.notReady()
    send(reason === undefined ? 200 : 503, `${reason ?? 'ok'}\n`)
  })
  return {
    endpoint: await listen(server, options.endpoint, '--admin-listen'),
    close: () => server.close().closeAllConnections(),
  }
}
