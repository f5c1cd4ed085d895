import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import http from 'node:http'
import net from 'node:net'
import { join } from 'node:path'
import tls from 'node:tls'
import { createLocalJWKSet, jwtVerify } from 'jose'
import t from 'tap'
import { openGoogleSide } from '../../../src/tools/local/google-side.ts'
import { gatewayFlags, gatewayOf } from '../../../src/tools/cli/gateway-flags.ts'
import { systemClock } from '../../../src/base/core/clock.ts'
import { DEFAULT_SCOPES } from '../../../src/base/google/scopes.ts'
import { TRUST_FILES } from '../../../src/tools/common/trust-files.ts'
import { createAuthority } from '../../../src/tools/offline/gateway/authority.ts'
import { saveGatewayCa } from '../../../src/tools/offline/gateway/fetch-ca.ts'
import { startProxy } from '../../../src/tools/offline/gateway/proxy.ts'
import { readRecording } from '../../../src/tools/offline/gateway/recorded-uses.ts'
import { FORMATS, suggest } from '../../../src/tools/offline/gateway/suggest.ts'
import { Keyring } from '../../../src/tools/offline/keys/keyring.ts'
import { recordingLog } from '../../support/telemetry.ts'
import { APP, SITE, WEB, exchangeFields, scratch, startOffline } from '../fixtures.ts'
import { PUBSUB, listening, notingPubsub, notingStorage, startGatewayRig, tunnel } from './rig.ts'

await t.test("the gateway's proxy", async (t) => {
  const files = scratch(t)
  const seed = Buffer.alloc(32, 1)
  const callsFile = join(files.folder, 'calls.jsonl')
  const storage = await notingStorage(t)
  let outerProxy = ''
  const rig = await startGatewayRig(
    t,
    { emulators: { storage: storage.url }, callsFile, proxyFor: () => outerProxy },
    { seed },
  )
  const { offline, endpoint, send } = rig
  const token = await offline.tokenOf()
  const echo = await listening(
    t,
    net.createServer((socket) => socket.pipe(socket)),
  )
  const echoed = async (target: string) => {
    const { status, socket } = await tunnel(endpoint, target)
    const text = status === 200 ? String(await once(socket.end('ping'), 'data')) : status
    socket.destroy()
    return text
  }

  await t.test(
    "another host is tunnelled untouched, through the user's own proxy if there is one",
    async (t) => {
      t.equal(await echoed(echo.url.host), 'ping')
      const asked: unknown[] = []
      const outer = http.createServer().on('connect', ({ url, headers }, socket) => {
        asked.push([url, headers['proxy-authorization']])
        socket.write('HTTP/1.1 200 OK\r\n\r\n')
        socket.pipe(socket)
      })
      outerProxy = `http://me:p%40ss@${(await listening(t, outer)).url.host}`
      t.equal(await echoed('example.test:443'), 'ping')
      t.same(asked, [['example.test:443', `Basic ${btoa('me:p@ss')}`]])
      outerProxy = `http://127.0.0.1:${endpoint.port}`
      t.equal(await echoed(echo.url.host), 'ping', 'never through itself')
      outerProxy = ''
      t.equal(await echoed('no-port'), 400)
      t.equal(await echoed('storage.googleapis.com:80'), 403)
    },
  )

  await t.test('a gateway that other machines can reach relays to no other host', async (t) => {
    const options = { caPem: '', serveAsGoogle() {}, proxyFor: () => '', log: recordingLog() }
    const open = await startProxy({ endpoint: { host: '0.0.0.0', port: 0 }, ...options })
    t.teardown(() => open.stopListening())
    const { status, socket } = await tunnel({ host: '127.0.0.1', port: open.endpoint.port }, echo.url.host)
    socket.destroy()
    t.equal(status, 403)
  })

  await t.test("one key gives one CA, which can vouch for Google's hosts alone", async (t) => {
    const authority = await createAuthority(await new Keyring(seed).signingKey('gateway-ca'), systemClock)
    t.equal(authority.caPem, rig.caPem)
    const impostor = await listening(t, tls.createServer(await authority.identityFor('bank.example')))
    const client = tls.connect({
      host: '127.0.0.1',
      port: Number(impostor.url.port),
      servername: 'bank.example',
      ca: rig.caPem,
    })
    await t.rejects(once(client, 'secureConnect'), { message: /permitted subtree violation/ })
  })

  await t.test('a kept key gives the CA that 0.2.0 gave, which running pods trust', async (t) => {
    t.equal(
      new X509Certificate(rig.caPem).fingerprint,
      'E9:62:AB:DF:98:EE:AF:A4:CF:7D:DC:6D:1D:CD:0C:BD:96:4A:78:0E',
    )
  })

  await t.test('gateway-ca writes the CA beside the public roots, and no key', async (t) => {
    const folder = join(files.folder, 'trust')
    await saveGatewayCa(new URL(`http://127.0.0.1:${endpoint.port}`), folder)
    const bundle = readFileSync(join(folder, TRUST_FILES.pem), 'utf8')
    t.ok(bundle.startsWith(rig.caPem))
    t.ok(bundle.split('BEGIN CERTIFICATE').length > tls.rootCertificates.length)
    t.notMatch(bundle, 'PRIVATE')
    t.ok(readFileSync(join(folder, TRUST_FILES.java)).includes(new X509Certificate(rig.caPem).raw))
    await t.rejects(saveGatewayCa(new URL(offline.url), folder), {
      kind: 'invalid',
      message: /not the proxy port/,
    })
  })

  await t.test(
    "STS, IAM Credentials, discovery, keys, tokeninfo and userinfo are at Google's own addresses",
    async (t) => {
      const at = async (url: string, sent: object = {}) => {
        const { host, pathname, search } = new URL(url)
        return (await send(pathname + search, { host, ...sent })).body
      }
      const json = { 'content-type': 'application/json' }
      const exchanged = await at('https://sts.googleapis.com/v1/token', {
        headers: json,
        body: exchangeFields(await offline.issuer.sign()),
      })
      const iam = (method: string, body: object) =>
        at(`https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/${APP}:${method}`, {
          token: exchanged.access_token,
          headers: json,
          body,
        })
      const { issuer, jwks_uri, userinfo_endpoint } = await at(
        'https://accounts.google.com/.well-known/openid-configuration',
      )
      const idToken = (await iam('generateIdToken', { audience: 'api' })).token
      const { payload } = await jwtVerify(idToken, createLocalJWKSet(await at(jwks_uri)), {
        issuer,
        audience: 'api',
      })

      const { accessToken } = await iam('generateAccessToken', { scope: DEFAULT_SCOPES })
      t.same(await at(userinfo_endpoint, { token: accessToken }), {
        sub: payload.sub,
        email: APP,
        email_verified: true,
      })
      t.match(await at('https://www.googleapis.com/oauth2/v2/userinfo', { token: accessToken }), {
        id: payload.sub,
        email: APP,
      })
      t.match(
        await at(userinfo_endpoint, { token }),
        { error: { code: 401 } },
        'a federated token is no user',
      )
      for (const version of ['v1', 'v2'])
        t.match(
          await at(`https://www.googleapis.com/oauth2/${version}/tokeninfo?access_token=${accessToken}`),
          { email: APP, verified_email: true, expires_in: Number },
        )
      t.match(await at(`https://oauth2.googleapis.com/tokeninfo?id_token=${idToken}`), { aud: 'api' })
    },
  )

  await t.test(
    "with no policy all is allowed and recorded, and suggest's policy allows the same calls and no other",
    async (t) => {
      for (let time = 0; time < 2; time++)
        t.equal((await send('/reports/old', { method: 'PUT', token, body: 'payload' })).status, 200)
      t.equal((await send('/reports/x')).status, 200, 'even without a token')
      t.match(await send('/v1/projects/demo/topics/events:publish', { host: PUBSUB, token, body: {} }), {
        status: 400,
        text: '--emulator pubsub=URL',
      })

      const text = readFileSync(callsFile, 'utf8')
      t.notMatch(text, /payload|podmint-offline/)
      const calls = text
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line))
        .filter(({ member }) => member === WEB)
      t.same(
        calls.map(({ permission }) => permission),
        [
          'iam.serviceAccounts.getOpenIdToken',
          'iam.serviceAccounts.getAccessToken',
          'storage.objects.create',
          'storage.objects.delete',
          'pubsub.topics.publish',
        ],
      )
      const strict = await startOffline(t, {
        policy: FORMATS.policy((await suggest(await readRecording([callsFile]))).bindings),
      })
      const strictToken = await strict.tokenOf()
      for (const { permission, resource } of calls)
        t.ok(await strict.holds(strictToken, permission, resource), permission)
      t.notOk(await strict.holds(strictToken, 'pubsub.topics.publish', 'projects/demo/topics/other'))
    },
  )

  await t.test('a bad flag stops the start, and says which', async (t) => {
    const secrets = [{ project: undefined, name: 'db', file: files.save('x'.repeat(70_000), 'large') }]
    await t.rejects(startGatewayRig(t, { secrets }), {
      kind: 'invalid',
      message: /^--secret db=.*at most 65536 bytes/,
    })
    await t.rejects(startGatewayRig(t, { callsFile: files.folder }), {
      kind: 'invalid',
      message: /^--calls /,
    })
    t.throws(
      () => gatewayFlags.emulator.read(['secretmanager=localhost:9050']),
      /answers for secretmanager itself/,
    )
    t.throws(() => gatewayFlags.unjudged.read(['storage']), /always judged/)
    t.throws(() => gatewayFlags.emulator.read(['storage=https://localhost:4443']), /without TLS/)
    t.throws(() => gatewayFlags.secret.read(['a/b=file']), /expected NAME=FILE/)
    const gateway = { endpoint, emulators: {}, secrets: [], callsFile: undefined }
    const elsewhere = {
      site: SITE,
      log: offline.log,
      issuerKeys: async () => offline.issuer.keys,
      stsUrl: offline.url,
    }
    await t.rejects(openGoogleSide({ ...elsewhere, gateway }), {
      kind: 'invalid',
      message: /^--gateway is for the embedded/,
    })
  })

  await t.test('with a policy, no emulator is reached unjudged unless that is asked for', async (t) => {
    const none = {
      gateway: false,
      emulator: [],
      unjudged: [],
      secret: [],
      calls: undefined,
      gatewayListen: undefined,
      policy: [],
    }
    const policy = ['policy.yaml']
    const emulatorsOf = (flags: object, env = {}) => {
      const emulators = gatewayOf({ ...none, ...flags }, endpoint, env)?.emulators
      return emulators && Object.entries(emulators).map(([name, url]) => `${name}=${url.host}`)
    }
    const env = { STORAGE_EMULATOR_HOST: 'http://a:1/storage/v1', PUBSUB_EMULATOR_HOST: '[::1]:2' }
    t.equal(emulatorsOf({ policy }), undefined)
    t.equal(emulatorsOf({}, env), undefined, 'without a policy, the variables are left to the app')
    t.same(emulatorsOf({ policy }, env), ['storage=a:1', 'pubsub=[::1]:2'])
    t.same(emulatorsOf({ policy }, { STORAGE_EMULATOR_HOST_GRPC: 'a:8888' }), [], 'a gateway, which hides it')
    t.same(emulatorsOf({ calls: 'calls.jsonl' }, env), ['storage=a:1', 'pubsub=[::1]:2'])
    t.same(emulatorsOf({ emulator: gatewayFlags.emulator.read(['storage=b:3']) }, env), [
      'storage=b:3',
      'pubsub=[::1]:2',
    ])
    t.same(emulatorsOf({ policy }, { CLOUDSDK_API_ENDPOINT_OVERRIDES_PUBSUB: 'http://c:4/' }), ['pubsub=c:4'])
    t.equal(
      emulatorsOf(
        { policy },
        { STORAGE_EMULATOR_HOST: 'https://storage.googleapis.com', PUBSUB_EMULATOR_HOST: '' },
      ),
      undefined,
    )
    t.throws(
      () => emulatorsOf({ policy }, { STORAGE_EMULATOR_HOST: 'https://a:1' }),
      /STORAGE_EMULATOR_HOST: .*without TLS/,
    )

    const emulator = gatewayFlags.emulator.read(['firestore=d:5'])
    t.same(emulatorsOf({ emulator }), ['firestore=d:5'])
    t.throws(() => emulatorsOf({ policy, emulator }), /add --unjudged firestore/)
    t.throws(() => emulatorsOf({ policy }, { SPANNER_EMULATOR_HOST: 'e:6' }), /add --unjudged spanner/)
    t.same(emulatorsOf({ policy, emulator, unjudged: ['firestore'] }), ['firestore=d:5'])
  })

  await t.test(
    "another service's calls are passed on without their token, and recorded as not judged",
    async (t) => {
      const overGrpc = await notingPubsub(t)
      const ownCalls = join(files.folder, 'unjudged.jsonl')
      const other = await startGatewayRig(t, {
        emulators: { bigquery: storage.url, firestore: overGrpc.url },
        callsFile: ownCalls,
      })
      const token = await other.offline.tokenOf()
      const host = 'bigquery.googleapis.com'
      storage.taken()
      t.equal((await other.send('/bigquery/v2/jobs?a=b', { host, token: 'made-up' })).status, 401)
      t.equal((await other.send('/bigquery/v2/jobs?a=b', { host, token, body: 'query' })).status, 200)
      t.match(storage.calls, [{ line: 'POST /bigquery/v2/jobs?a=b', body: 'query' }])
      t.notOk(storage.calls[0]!.headers.authorization)
      const method = 'google.pubsub.v1.Publisher/GetTopic'
      overGrpc.replies[method] = { name: 'reply' }
      t.match(await other.grpc(method, { topic: 'request' }, { host: 'firestore.googleapis.com', token }), {
        code: 0,
        reply: { name: 'reply' },
      })
      t.same(overGrpc.calls, [{ name: method, message: { topic: 'request' } }])
      t.same(
        readFileSync(ownCalls, 'utf8')
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line)),
        [
          { method: `${host}/bigquery/v2/jobs (POST)`, member: WEB, judged: false },
          { method: `firestore.googleapis.com/${method}`, member: WEB, judged: false },
        ],
      )
    },
  )
})
