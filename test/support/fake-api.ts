// As much of an API server as the daemon uses, for speed and for faults. The real one is in test/apiserver.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { type Http2ServerRequest, type Http2ServerResponse, createSecureServer } from 'node:http2'
import { createServer as createHttp1Server } from 'node:https'
import type { AddressInfo, Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { SignJWT, exportJWK, generateKeyPair } from 'jose'
import { selfSigned } from './certificate.ts'

const ISSUER = 'https://kubernetes.default.svc.cluster.local'
export const NODE = 'node-1'

type Resource = 'pods' | 'serviceaccounts' | 'nodes'

export async function startFakeApi(
  t: { teardown(end: () => unknown): void },
  { http1 = false, maxStreams = 100 } = {},
) {
  const [tls, signing] = await Promise.all([selfSigned(), generateKeyPair('ES256')])
  const jwk = { ...(await exportJWK(signing.publicKey)), kid: 'fake', alg: 'ES256', use: 'sig' }
  const folder = mkdtempSync(join(tmpdir(), 'podmint-api-'))
  const objects = new Map<string, any>()
  const history: { resource: Resource; type: string; before: any; object: any }[] = []
  const watches = new Set<{
    matches(resource: Resource, object: any): boolean
    response: Http2ServerResponse
  }>()
  const sockets = new Set<Socket>()
  const keyOf = (resource: Resource, { namespace = '', name }: any) => `${resource}/${namespace}/${name}`

  /** An object that stops matching a watch's selector is deleted, as that watch sees it. */
  function tell({ matches, response }: any, { resource, type, before, object }: (typeof history)[number]) {
    const seenAs = matches(resource, object) ? type : before && matches(resource, before) && 'DELETED'
    if (seenAs) response.write(`${JSON.stringify({ type: seenAs, object })}\n`)
  }

  function record(resource: Resource, type: string, object: any) {
    const event = {
      resource,
      type,
      before: objects.get(keyOf(resource, object.metadata)),
      object: { ...object, metadata: { ...object.metadata, resourceVersion: `${history.length + 1}` } },
    }
    history.push(event)
    if (type === 'DELETED') objects.delete(keyOf(resource, object.metadata))
    else objects.set(keyOf(resource, object.metadata), event.object)
    if (api.muted) return event.object
    for (const watch of watches) tell(watch, event)
    return event.object
  }

  function put(resource: Resource, object: any) {
    const known = objects.get(keyOf(resource, object.metadata))
    const metadata = { uid: known?.metadata.uid ?? randomUUID(), ...object.metadata }
    return record(resource, known ? 'MODIFIED' : 'ADDED', { ...object, metadata })
  }

  const named = (fullName: string) => ({ namespace: fullName.split('/')[0], name: fullName.split('/')[1] })

  async function issue(namespace: string, name: string, { spec }: any): Promise<[number, object]> {
    const account = objects.get(keyOf('serviceaccounts', { namespace, name }))
    const pod = objects.get(keyOf('pods', { namespace, name: spec.boundObjectRef.name }))
    if (!account || !pod) return [404, { message: 'not found' }]
    if (pod.metadata.uid !== spec.boundObjectRef.uid) return [409, { message: 'the UID does not match' }]
    const ref = ({ metadata }: any) => ({ name: metadata.name, uid: metadata.uid })
    const token = await new SignJWT({
      'kubernetes.io': { namespace, serviceaccount: ref(account), pod: ref(pod) },
    })
      .setProtectedHeader({ alg: 'ES256', kid: jwk.kid })
      .setIssuer(ISSUER)
      .setSubject(`system:serviceaccount:${namespace}:${name}`)
      .setAudience(spec.audiences)
      .setJti(randomUUID())
      .setIssuedAt()
      .setExpirationTime(`${spec.expirationSeconds}s`)
      .sign(signing.privateKey)
    return [201, { status: { token } }]
  }

  function listOrWatch(
    url: URL,
    namespace: string | undefined,
    wanted: Resource,
    response: Http2ServerResponse,
  ) {
    const terms = [...url.searchParams.get('fieldSelector')!.matchAll(/(\w+)\.(\w+)(!?)=([^,]*)/g)]
    const matches = (resource: string, object: any) =>
      resource === wanted &&
      terms.every(([, section, key, not, value]) => (object[section!]?.[key!] === value) === !not) &&
      (!namespace || object.metadata.namespace === namespace)
    if (!url.searchParams.has('watch')) {
      const items = [...objects].flatMap(([id, object]) => (matches(id.split('/')[0]!, object) ? object : []))
      return response.end(JSON.stringify({ metadata: { resourceVersion: `${history.length}` }, items }))
    }
    const watch = { matches, response }
    response.write('\n')
    for (const event of history.slice(Number(url.searchParams.get('resourceVersion')))) tell(watch, event)
    watches.add(watch)
    response.on('close', () => watches.delete(watch))
  }

  async function handle(request: Http2ServerRequest, response: Http2ServerResponse) {
    const url = new URL(request.url, 'https://api')
    const body = request.method === 'GET' ? undefined : await json(request)
    api.requests.push({ method: request.method, url: decodeURIComponent(request.url), body })
    const send = (status: number, reply: object) => response.writeHead(status).end(JSON.stringify(reply))
    if (request.headers.authorization !== `Bearer ${api.token}`) return send(401, { message: 'Unauthorized' })
    if (api.failWith && url.pathname.startsWith(api.failUnder))
      return send(api.failWith, { message: 'failing on purpose' })
    if (url.pathname === '/.well-known/openid-configuration') return send(200, { issuer: ISSUER })
    if (url.pathname === '/openid/v1/jwks') return send(200, { keys: [jwk] })
    if (url.pathname === '/api/v1/namespaces/kube-system')
      return send(200, { metadata: { uid: api.clusterUid } })
    const [, namespace, resource, name] = /^\/api\/v1(?:\/namespaces\/([^/]+))?\/(\w+)(?:\/([^/]+))?/.exec(
      url.pathname,
    )!
    if (resource === 'events') return send(201, {})
    // Only noted, in `requests`.
    if (request.method === 'PATCH') return send(200, {})
    if (request.method === 'POST') return send(...(await issue(namespace!, name!, body)))
    listOrWatch(url, namespace, resource as Resource, response)
  }

  const api = {
    token: 'first',
    clusterUid: randomUUID(),
    kubeconfig: join(folder, 'kubeconfig'),
    requests: [] as { method: string; url: string; body: any }[],
    /** Answers every new request with this status. */
    failWith: 0,
    /** Only paths that start with this fail. */
    failUnder: '/',
    /** Open watches hear nothing. */
    muted: false,
    sockets,
    watches,
    put,
    remove: (resource: Resource, fullName: string) =>
      record(resource, 'DELETED', objects.get(keyOf(resource, named(fullName)))),
    account: (fullName: string, annotations = {}) =>
      put('serviceaccounts', { metadata: { ...named(fullName), annotations } }),
    pod: (
      fullName: string,
      serviceAccountName: string,
      podIP?: string,
      { spec = {}, status = {}, metadata = {} } = {},
    ) =>
      put('pods', {
        metadata: { ...named(fullName), ...metadata },
        spec: { nodeName: NODE, serviceAccountName, ...spec },
        status: { phase: 'Running', podIP, ...status },
      }),
    rotateToken(token: string) {
      api.token = token
      writeFileSync(join(folder, 'token'), token)
    },
    /** Ends every watch, after one last line if given. */
    endWatches(line = '') {
      for (const { response } of watches) response.end(line)
      watches.clear()
    },
    dropConnections() {
      for (const socket of sockets) socket.destroy()
    },
  }

  const listener = (request: any, response: any) =>
    void handle(request, response).catch(() => response.destroy())
  const server = http1
    ? createHttp1Server(tls, listener)
    : createSecureServer(
        { ...tls, maxSessionMemory: 1024, settings: { maxConcurrentStreams: maxStreams } },
        listener,
      )
  server.on('connection', (socket: Socket) => sockets.add(socket.on('close', () => sockets.delete(socket))))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => {
    server.close()
    api.dropConnections()
    rmSync(folder, { recursive: true })
  })

  writeFileSync(join(folder, 'ca.crt'), tls.cert)
  api.rotateToken(api.token)
  const cluster = {
    server: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    'certificate-authority': 'ca.crt',
  }
  writeFileSync(
    api.kubeconfig,
    JSON.stringify({
      'current-context': 'fake',
      contexts: [{ name: 'fake', context: { cluster: 'fake', user: 'fake' } }],
      clusters: [{ name: 'fake', cluster }],
      users: [{ name: 'fake', user: { tokenFile: 'token' } }],
    }),
  )
  put('nodes', { metadata: { name: NODE } })
  return api
}

export type FakeApi = Awaited<ReturnType<typeof startFakeApi>>

/** The flags that point `podmint serve` at it, on free ports and without the machine's CNI cache. */
export const serveArgs = ({ kubeconfig }: { kubeconfig: string }, ...more: string[]) => [
  'serve',
  `--kubeconfig=${kubeconfig}`,
  `--node-name=${NODE}`,
  `--cni-cache=${kubeconfig}.no-cni`,
  '--listen=127.0.0.1:0',
  '--admin-listen=127.0.0.1:0',
  ...more,
]
