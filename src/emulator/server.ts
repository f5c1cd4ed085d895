import { parse as parseForm } from 'node:querystring'
import type { FastifyError, FastifyInstance, FastifyRequest } from 'fastify'
import { MINUTE, SECOND } from '../core/clock.ts'
import { messageOf, quotable } from '../core/failure.ts'
import type { Log } from '../core/telemetry.ts'
import { createApp } from '../io/fastify.ts'
import { parseJsonObject } from '../io/streams.ts'
import type { Backend, Fields } from './backend.ts'
import { ApiRefusal, OAuthRefusal, Refusal } from './errors.ts'
import { exchange } from './exchange.ts'
import { callIamCredentials } from './iam-credentials.ts'

type Rest = { Params: { '*': string } }

const MAX_BODY_BYTES = 256 * 1024

/** A fault of the request itself, in the error body of the API that was called. */
function malformed(request: FastifyRequest, why: string): Refusal {
  return request.routeOptions.url === '/v1/token'
    ? new OAuthRefusal('invalid_request', why)
    : new ApiRefusal('INVALID_ARGUMENT', why)
}

function fieldsOf(request: FastifyRequest): Fields {
  const text = (request.body as string | undefined) ?? ''
  // `curl -d` labels JSON as a form, and Python's client labels nothing.
  const fields = /^\s*\{/.test(text) ? parseJsonObject(text) : parseForm(text)
  if (fields === undefined) throw malformed(request, 'The body is not valid JSON.')
  return fields
}

/** The HTTP face of every Google service that the offline side stands in for. */
export function createEmulatorApp(backend: Backend, log: Log): FastifyInstance {
  const app = createApp({
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: 30 * SECOND,
    keepAliveTimeout: 2 * MINUTE,
  })
  app.removeAllContentTypeParsers()
  app.addContentTypeParser('*', { parseAs: 'string' }, (_request, text, done) => done(null, text))

  app.post('/v1/token', (request) => exchange(backend, fieldsOf(request)))
  app.post<Rest>('/v1/*', (request) => {
    const [, name = '', method = ''] = /^(.*):(\w+)$/.exec(request.params['*']) ?? []
    return callIamCredentials(backend, name, method, request.headers.authorization, fieldsOf(request))
  })

  app.setNotFoundHandler(() => {
    throw new ApiRefusal('NOT_FOUND', 'podmint sts serves no such method and path.')
  })
  app.setErrorHandler((error: FastifyError, request, reply) => {
    let refusal: Refusal
    if (error instanceof Refusal) refusal = error
    else if ((error.statusCode ?? 500) < 500) refusal = malformed(request, `${quotable(error.message)}.`)
    else {
      log.error({ reason: quotable(messageOf(error)) }, 'unexpected failure of the offline side')
      refusal = new ApiRefusal('INTERNAL', 'Internal error.')
    }
    return reply.code(refusal.status).send(refusal.body)
  })
  return app
}
