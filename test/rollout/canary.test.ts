// The canary against the built daemon, on loopback. test/cluster/rollout.suite.ts runs it in pods.
import { join } from 'node:path'
import { UnsecuredJWT } from 'jose'
import t from 'tap'
import { checkDaemon, checkPodToken } from '../../src/agent/canary/canary.ts'
import { askWhatIsHeld, checkIamCredentials } from '../../src/agent/daemon/succession.ts'
import { systemClock } from '../../src/base/core/clock.ts'
import { parseProvider } from '../../src/base/google/provider.ts'
import { accessWant } from '../../src/base/core/tokens.ts'
import { serveArgs, startFakeApi } from '../support/fake-api.ts'
import { TOKEN_PATH, get, serve } from '../support/http.ts'
import { startPodmint } from '../support/podmint.ts'
import { sample } from '../support/telemetry.ts'

const PROVIDER = '--provider=projects/42/locations/global/workloadIdentityPools/pool/providers/cluster'

const at = (address: string, more = {}) => ({
  endpoint: { host: '127.0.0.1', port: Number(address.split(':').at(-1)) },
  timeoutMs: 0,
  ...more,
})

/** A daemon in a pod of its own, whose STS gives this reply. This process is a pod of `callerAccount`. */
async function start(t, callerAccount: string, status: number, reply: object, ...flags: string[]) {
  const api = await startFakeApi(t)
  const ref = ({ metadata }) => ({ name: metadata.name, uid: metadata.uid })
  const serviceaccount = ref(api.account('podmint/podmint'))
  const pod = ref(api.pod('podmint/daemon', 'podmint', undefined, { spec: { hostNetwork: true } }))
  api.rotateToken(
    new UnsecuredJWT({ 'kubernetes.io': { namespace: 'podmint', serviceaccount, pod } }).encode(),
  )
  const [namespace, name] = callerAccount.split('/')
  api.account(callerAccount)
  const caller = api.pod(`${namespace}/caller`, name, '127.0.0.1')

  let exchanges = 0
  const sts = await serve(t, (_request, response) => {
    exchanges++
    response.writeHead(status).end(JSON.stringify(reply))
  })
  const google = [PROVIDER, '--project-id=demo', '--project-number=42', `--sts-url=${sts}`]
  const { ready } = await startPodmint(t, serveArgs(api, ...google, `--iam-credentials-url=${sts}`, ...flags))
  const metric = async (series) => sample((await get(`http://${ready.adminListen}`, '/metrics')).text, series)
  return { caller, admin: ready.adminListen, listen: ready.listen, metric, exchanges: () => exchanges }
}

const TOKEN = { access_token: 'the-token', expires_in: 3600 }
t.jobs = 5

void t.test(
  'a pod with no tenant learns that exchanges work, gets no token, and cannot spend the quota',
  async (t) => {
    const tenants = join(t.testdir({ 'tenants.yaml': '- namespaces: [other]' }), 'tenants.yaml')
    const daemon = await start(t, 'app/podmint-canary', 200, TOKEN, `--tenants=${tenants}`, '--revision=new')
    const all = await Promise.all(Array.from({ length: 20 }, () => checkDaemon(at(daemon.listen))))
    t.match(all[0], { daemon: { mode: 'google', revision: 'new' }, problem: undefined })
    t.notMatch(JSON.stringify(all), /the-token|problem/)
    t.ok(daemon.exchanges() < 5)
    t.equal(await daemon.metric('podmint_exchanges_working'), 1)
    t.equal(await daemon.metric('podmint_canary_passed_timestamp_seconds'), 0, "it is not the chart's canary")

    const [podToken, awaited] = await Promise.all([
      checkPodToken(at(daemon.listen)),
      checkDaemon(at(daemon.listen, { revision: 'newer' })),
    ])
    t.match(podToken, { code: 'no-tenant' })
    t.match(awaited.problem, { code: 'old-daemon' })
  },
)

void t.test('a refusal by the attribute condition counts as working', async (t) => {
  const description = 'The given credential is rejected by the attribute condition.'
  const refusal = { error: 'unauthorized_client', error_description: description }
  const daemon = await start(t, 'podmint/podmint-canary', 400, refusal)
  t.equal((await checkDaemon(at(daemon.listen))).problem, undefined)
  t.ok((await daemon.metric('podmint_canary_passed_timestamp_seconds')) > 0)
})

void t.test('a daemon tells a successor on its node which tokens it holds, and tells no pod', async (t) => {
  const daemon = await start(t, 'app/web', 200, TOKEN)
  await get(`http://${daemon.listen}`, `${TOKEN_PATH}?scopes=b,a`)
  t.same(await askWhatIsHeld(at(daemon.admin).endpoint), {
    [daemon.caller.metadata.uid]: [accessWant(['a', 'b'])],
  })
  t.equal((await get(`http://${daemon.admin}`, '/held-tokens', { from: '127.0.0.7' })).status, 404)
})

void t.test(
  "a successor tells IAM Credentials from another server by Google's form of refusal",
  async (t) => {
    const provider = parseProvider(PROVIDER.split('=')[1])
    const check = async (status: number, body: string) => {
      const iamCredentialsUrl = await serve(t, (request, response) =>
        status === 0 ? request.socket.destroy() : response.writeHead(status).end(body),
      )
      const account = { namespace: 'app', name: 'web' }
      return checkIamCredentials(
        { iamCredentialsUrl, provider, clock: systemClock },
        account,
        'web@demo.test',
      )
    }
    t.equal(await check(401, '{"error": {"status": "UNAUTHENTICATED"}}'), undefined)
    for (const status of [404, 200, 0])
      t.match(await check(status, '<html>'), { code: 'impersonation-unavailable' })
  },
)

void t.test('a wrong provider fails it, with the cause and the fix', async (t) => {
  const daemon = await start(t, 'podmint/podmint-canary', 400, { error: 'invalid_target' })
  const { problem } = await checkDaemon(at(daemon.listen))
  t.match(problem, { code: 'sts-provider-unknown', cause: 'invalid_target', fix: '--provider' })
  t.equal(await daemon.metric('podmint_exchanges_working'), 0)
  t.equal(await daemon.metric('podmint_canary_passed_timestamp_seconds'), 0)
})

void t.test('whatever else answers is not taken for podmint', async (t) => {
  const servers = [
    [404, 'Not Found', 'other-server'],
    [200, 'ok', 'other-server'],
    [200, '{}', 'other-server'],
    [404, 'podmint: not found\n', 'old-daemon'],
    [0, '', 'no-answer'],
  ] as const
  const asked = servers.map(async ([status, body, code]) => {
    const url = await serve(t, (request, response) =>
      status === 0 ? request.socket.destroy() : response.writeHead(status).end(body),
    )
    const { problem } = await checkDaemon(at(url))
    t.match(problem, { code, fix: code === 'old-daemon' ? '--wait' : 'podLinks: true' })
  })
  await Promise.all(asked)
})
