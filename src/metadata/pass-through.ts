import type { IncomingHttpHeaders, IncomingMessage } from 'node:http'
import { type Endpoint, formatEndpoint } from '../core/address.ts'
import { SECOND } from '../core/clock.ts'
import { Failure } from '../core/failure.ts'
import type { HttpClient } from '../io/http.ts'
import { readText } from '../io/streams.ts'
import { type Answer, answer } from './answer.ts'
import type { Place } from './place.ts'

export interface PassThrough {
  /** Whose pods may reach the node's own metadata service. */
  readonly namespaces: readonly string[]
  readonly target: Endpoint
}

// The roots of AWS (latest, 1.0, a date) and of Azure. Naming what may pass, without dot segments or
// escapes that could make one, means that no spelling of a Google path reaches the node's credentials.
const FOREIGN_PATH = /^\/(latest|1\.0|\d{4}-\d\d-\d\d|metadata)(\/+\w[\w.:@=,+-]*)*\/*(\?|$)/
const OWN_HEADERS =
  /^(host|connection|keep-alive|te|trailer|upgrade|expect|transfer-encoding|accept-encoding|content-length|metadata-flavor|server|date)$/
const DEADLINE_MS = 10 * SECOND
const MAX_BODY_BYTES = 16 * 1024

export const isForeignPath = (url: string): boolean => FOREIGN_PATH.test(url)

const endToEnd = (headers: IncomingHttpHeaders): [string, string][] =>
  Object.entries(headers).flatMap<[string, string]>(([name, value]) =>
    OWN_HEADERS.test(name) ? [] : [[name, String(value)]],
  )

export async function passThrough(
  { namespaces, target }: PassThrough,
  http: HttpClient,
  request: IncomingMessage,
  place: Place,
): Promise<Answer> {
  const { pod } = await place.identify()
  if (!namespaces.includes(pod.namespace)) {
    throw new Failure(
      'denied',
      `namespace ${pod.namespace} may not reach the node's metadata service; add it to the pass-through list`,
    )
  }
  const signal = AbortSignal.timeout(DEADLINE_MS)
  const stall = (): void => void request.destroy()
  signal.addEventListener('abort', stall)
  const body = await readText(request, MAX_BODY_BYTES, 'the request body').catch(() => {
    throw new Failure('invalid', `the request body did not arrive, or is larger than ${MAX_BODY_BYTES} bytes`)
  })
  signal.removeEventListener('abort', stall)

  const reply = await http.send(new URL(`http://${formatEndpoint(target)}${request.url}`), {
    method: request.method ?? 'GET',
    headers: {
      ...Object.fromEntries(endToEnd(request.headers)),
      ...(body !== '' && { 'content-length': Buffer.byteLength(body) }),
    },
    body: body || undefined,
    signal,
  })
  if (place.caller.now()?.pod.uid !== pod.uid)
    throw new Failure('unavailable', 'the pod at this address has changed; try again')
  const { 'content-type': type = 'text/plain', ...headers } = reply.headers
  return answer(reply.status, type, reply.text, ...endToEnd(headers).flat())
}
