import t from 'tap'
import { COMMANDS } from '../../src/tools/cli/catalog.ts'
import { NODE, serveArgs, startFakeApi } from '../support/fake-api.ts'
import { TOKEN_PATH, get, serve } from '../support/http.ts'
import { describeToken } from '../support/offline-token.ts'
import { runPodmint, spawnPodmint, startPodmint } from '../support/podmint.ts'
import { sample } from '../support/telemetry.ts'
import { until } from '../support/wait.ts'

const PROVIDER = 'projects/42/locations/global/workloadIdentityPools/pool/providers/cluster'
const LOCAL_URLS = ['--sts-url=http://127.0.0.1:1', '--iam-credentials-url=http://127.0.0.1:1']

await t.test('every command has help with an example, and meets a mistyped flag with one line', async (t) => {
  for (const name of Object.keys(COMMANDS)) {
    const [help, typo] = await Promise.all(
      ['--help', '--no-such-flag'].map((flag) => runPodmint([...name.split(' '), flag])),
    )
    t.match(help, { status: 0, stdout: /Examples:\n.*podmint / }, name)
    t.match(typo, { status: 2, stdout: /^$/, stderr: /^podmint: unknown option '--no-such-flag'.*\n$/ }, name)
  }
  t.match(await runPodmint(['serv']), { status: 2, stderr: /^podmint: unknown command 'serv'.*serve.*\n$/ })
})

await t.test('a bad setting stops the start with one line that names it', async (t) => {
  const api = await startFakeApi(t)
  const project = [`--provider=${PROVIDER}`, '--project-id=demo', '--project-number=42']
  const cases: [string[], RegExp, object?][] = [
    [['serve'], /--node-name is required/],
    [['serve', '--node-name=a'], /--kubeconfig is required/, { KUBERNETES_SERVICE_HOST: '' }],
    [serveArgs(api, '--max-connections=0'), /--max-connections: bad value "0"/],
    [
      serveArgs(api),
      /--token-cache \(from PODMINT_TOKEN_CACHE\): bad value "node"/,
      { PODMINT_TOKEN_CACHE: 'node' },
    ],
    [serveArgs(api, '--admin-listen=9881'), /--admin-listen: .*expected IP:PORT/],
    [serveArgs(api, '--cluster-location=moon'), /--cluster-location: .*region or zone/],
    [serveArgs(api, '--sts-url=https://user:secret@127.0.0.1'), /--sts-url: bad value "https:\/\/\.\.\.@127/],
    [serveArgs(api, '--provider=pool', ...LOCAL_URLS), /--provider: .*expected projects\/NUMBER/],
    [serveArgs(api, `--provider=${PROVIDER}`, ...LOCAL_URLS), /--project-id is required with --provider/],
    [
      serveArgs(api, ...project, ...LOCAL_URLS, '--sts-url=http://sts.test'),
      /--sts-url: .*only go to loopback/,
    ],
    [serveArgs(api, '--node-name=elsewhere'), /--node-name: the cluster has no node named elsewhere/],
  ]
  for (const [args, cause, env] of cases) {
    const { status, stderr } = await runPodmint(args, { env: { ...env } })
    t.equal(status, 2, cause.source)
    t.match(stderr.replace(/^\{.*\n/gm, ''), new RegExp(`^podmint: ${cause.source}.*\n$`))
  }
  const taken = new URL(await serve(t, () => {})).host
  t.match(await runPodmint(serveArgs(api, `--admin-listen=${taken}`)), {
    status: 1,
    stderr: /^podmint: --admin-listen .*the port is taken.*\n$/,
  })
})

await t.test(
  'while the API server is away the daemon is alive and answers probes, but is not ready',
  async (t) => {
    const api = await startFakeApi(t)
    api.account('app/web')
    api.pod('app/web', 'web', '127.0.0.2')
    api.failWith = 503
    const daemon = spawnPodmint(serveArgs(api))
    t.teardown(() => daemon.stop('SIGKILL'))
    const { listen, adminListen } = await daemon.logged('listening')
    const [metadata, admin] = [`http://${listen}`, `http://${adminListen}`]
    t.equal((await get(admin, '/healthz')).status, 200)
    t.match(await get(admin, '/readyz'), { status: 503, text: /API server/ })
    t.equal((await get(metadata, '/computeMetadata/v1/project/project-id')).text, 'demo')

    // As an API server does that has not read its roles yet.
    api.failWith = 403
    await until('a refusal', () => daemon.output.stderr.includes('answered 403'))
    api.failWith = 0
    await daemon.logged('ready')
    t.equal((await get(admin, '/readyz')).status, 200)
    const { json } = await get(metadata, TOKEN_PATH, { from: '127.0.0.2' })
    t.match(describeToken(json.access_token), { namespace: 'app', serviceAccount: 'web' })
    t.equal((await get(metadata, '/computeMetadata/v1/instance/name')).text, NODE)
    const { text: metrics } = await get(admin, '/metrics')
    t.equal(sample(metrics, 'podmint_requests_total{code="200"}'), 3)
    t.match(metrics, /^podmint_info\{mode="offline",.*\} 1$/m)

    const { status, stderr } = await daemon.stop()
    t.equal(status, 0)
    t.notMatch(stderr + metrics, json.access_token.slice(-20))
  },
)

await t.test('a daemon that does not intercept serves pods before it has read its Node', async (t) => {
  const api = await startFakeApi(t)
  api.account('app/web')
  api.pod('app/web', 'web', '127.0.0.1')
  Object.assign(api, { failWith: 503, failUnder: '/api/v1/nodes' })
  const daemon = spawnPodmint(serveArgs(api))
  t.teardown(() => daemon.stop('SIGKILL'))
  const { listen, adminListen } = await daemon.logged('listening')
  await until('a token', async () => (await get(`http://${listen}`, TOKEN_PATH)).status === 200)
  t.equal((await get(`http://${adminListen}`, '/readyz')).status, 503)
})

await t.test(
  'liveness answers with the cap full and the STS hanging, and SIGTERM lets the request end',
  async (t) => {
    const api = await startFakeApi(t)
    api.account('app/web')
    api.pod('app/web', 'web', '127.0.0.1')
    let exchange: any
    const sts = await serve(t, (_request, response) => (exchange = response))
    const daemon = await startPodmint(t, serveArgs(api, `--sts-url=${sts}`, '--max-connections=1'))
    const pending = get(`http://${daemon.ready.listen}`, TOKEN_PATH)
    await until('the exchange', () => exchange)
    t.equal((await get(`http://${daemon.ready.adminListen}`, '/healthz')).status, 200)

    const stopped = daemon.stop()
    await daemon.logged('draining')
    exchange.end(JSON.stringify({ access_token: 'late', expires_in: 3600 }))
    t.equal((await pending).json.access_token, 'late')
    t.equal((await stopped).status, 0)
  },
)
