// Installs and rollouts that must not pass, on one node with a real kubelet. The tests build on each other.
// `podmint sts` stands in for Google, behind a relay that can be made slow or dead.
import { writeFileSync } from 'node:fs'
import t from 'tap'
import { PODMINT } from '../support/podmint.ts'
import { sample } from '../support/telemetry.ts'
import { CHART, IMAGES, pod, startCluster } from './harness.ts'
import {
  CLOUD_MOCK,
  METADATA,
  SANDBOX_VALUES,
  askFrom,
  caller,
  eventually,
  runFromManual,
} from './release.ts'

const PROVIDER =
  'identitynamespace:my-project.svc.id.goog:https://container.googleapis.com/v1/projects/my-project/locations/us-central1/clusters/local'
const MISTYPED = `--set=provider=${PROVIDER}l`
const GOOGLE = [
  `--set=projectId=my-project,projectNumber=123456789012,provider=${PROVIDER}`,
  '--set=stsUrl=http://127.0.0.1:9893,iamCredentialsUrl=http://127.0.0.1:9893',
]
const RELEASE = ['podmint', CHART, '--namespace=podmint', ...SANDBOX_VALUES, '--set=dns.mode=none']
const EMAIL = '/computeMetadata/v1/instance/service-accounts/default/email'
const IMPATIENT = '--set=canary.timeoutSeconds=1'

const RELAY = `
  http.createServer((request, response) => {
    const delayMs = Number(fs.readFileSync(process.argv[1]))
    if (delayMs < 0) return response.writeHead(503).end()
    const { method, headers, url: path } = request
    const answer = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))
    const onward = () => http.request({ port: 9890, host: '127.0.0.1', method, headers, path }, answer)
    setTimeout(() => request.pipe(onward().on('error', () => response.destroy())), delayMs)
  }).listen(9893, '127.0.0.1', () => console.log('"ready'))`

const cluster = await startCluster(t, { images: ['podmint', 'client'] })
const [node] = cluster.nodes
const setSts = (state: 'up' | 'slow' | 'down') =>
  writeFileSync(node.path('/var/lib/sts-delay'), String({ up: 0, slow: 2600, down: -1 }[state]))
setSts('up')
const site = ['--project-id=my-project', '--project-number=123456789012']
const servers = [
  node.start(['node', PODMINT, 'sts', `--kubeconfig=${cluster.kubeconfig}`, ...site]),
  node.start(['node', '--eval', RELAY, '/var/lib/sts-delay']),
]
await cluster.kubectl('create', 'serviceaccount', 'web')
await cluster.apply(pod('web', { image: IMAGES.client, account: 'web' }))
await eventually('the stand-ins', async () => servers.every(({ output }) => output().includes('"ready')))

const inRelease = (...args: string[]) => cluster.kubectl('--namespace=podmint', ...args)
const DAEMONS = '--selector=app.kubernetes.io/component=daemon'
const daemons = async () => (await inRelease('get', 'pods', DAEMONS, '--output=name')).split('\n')
const metric = async (series: string) =>
  sample(await node.run(['busybox', 'wget', '-qO-', 'http://127.0.0.1:9881/metrics']), series)
const whyNotTakingOver = () => inRelease('get', 'events', '--field-selector=reason=NotTakingOver')
const replaced = (old: string) =>
  eventually(`${old} to be replaced`, async () => !(await daemons()).includes(old))

async function upgrade(...flags: string[]) {
  cluster.keepLogs()
  const helm = ['helm', 'upgrade', '--install', '--create-namespace', ...RELEASE, ...GOOGLE, ...flags]
  const { status, stdout, stderr } = await node.attempt(helm)
  return { status, output: stdout + stderr }
}

let rounds = 0
/** The distinct answers that a pod gets, asking without a pause, while `change` runs. */
async function answersDuring(change: () => Promise<unknown>) {
  const until = `/tmp/round-${++rounds}`
  const printed = (pattern: RegExp) =>
    eventually(`${pattern}`, async () =>
      pattern.exec((await cluster.exec('web', ['cat', `${until}.out`])).stdout),
    )
  await cluster.exec('web', ['sh', '-c', `"$@" >${until}.out 2>&1 &`, '-', ...caller('loop', { until })])
  await printed(/looping/)
  await change()
  await cluster.exec('web', ['touch', until])
  return Object.keys(JSON.parse((await printed(/\{.*\}/))![0]))
}

await t.test(
  'an install with a wrong provider fails with the cause, and the right one mends it',
  async (t) => {
    t.match(await upgrade(MISTYPED, IMPATIENT, '--wait'), {
      status: 1,
      output: /invalid_target[^]*Fix: .*--provider/,
    })
    t.equal(await metric('podmint_exchanges_working'), 0, 'a node with no daemon did not wait for Google')

    const [old] = await daemons()
    t.match(await upgrade(), { status: 0 })
    await replaced(old)
    await eventually('the gauge', async () => (await metric('podmint_exchanges_working')) === 1)
    t.ok(
      (await metric('podmint_canary_passed_timestamp_seconds')) > 0,
      'without --wait, it asked the new daemon',
    )
    t.equal(await askFrom(cluster, 'web'), 'default/web')
  },
)

await t.test('an upgrade with a mistyped provider is rolled back, and no pod notices', async (t) => {
  const [old] = await daemons()
  t.match(await upgrade(MISTYPED, '--wait', '--rollback-on-failure', '--timeout=25s'), {
    status: 1,
    output: /rolled back/,
  })
  t.match(await whyNotTakingOver(), 'invalid_target')
  await eventually('the old daemon alone', async () => String(await daemons()) === old)
  t.equal(await askFrom(cluster, 'web', { path: '/podmint/v1/check' }), 'ok')
})

await t.test('an upgrade with a wrong iamCredentialsUrl leaves a linked pod to the old daemon', async (t) => {
  const [old] = await daemons()
  const link = 'iam.gke.io/gcp-service-account'
  const check = () => askFrom(cluster, 'web', { path: '/podmint/v1/check' })
  await cluster.kubectl('annotate', 'serviceaccount/web', `${link}=web@my-project.iam.gserviceaccount.com`)
  await eventually('the link', async () =>
    (await askFrom(cluster, 'web', { path: EMAIL })).startsWith('web@'),
  )
  t.equal(await check(), 'ok')

  t.match(await upgrade('--set=iamCredentialsUrl=http://127.0.0.1:1', IMPATIENT), { status: 1 })
  await eventually('the reason', async () => /IAM Credentials.*127.0.0.1:1\b/.test(await whyNotTakingOver()))
  t.equal(await check(), 'ok')
  await cluster.helm('rollback', 'podmint', '--namespace=podmint', '--no-hooks')
  await eventually('the old daemon alone', async () => String(await daemons()) === old)
  await cluster.kubectl('annotate', 'serviceaccount/web', `${link}-`)
  await eventually('its own token', async () => (await askFrom(cluster, 'web')) === 'default/web')
})

await t.test('a rollout waits while STS is down, and loses nothing while it is slow', async (t) => {
  const [old] = await daemons()
  const answers = await answersDuring(async () => {
    setSts('down')
    t.match(await upgrade('--set=logLevel=debug', IMPATIENT), {
      status: 1,
      output: /earlier release's daemon/,
    })
    await eventually('the reason', async () => (await whyNotTakingOver()).includes('HTTP 503'))
    setSts('slow')
    await replaced(old)
  })
  t.same(answers, ['default/web'])
})

await t.test('a rollout can be forced while STS is down', async (t) => {
  const [old] = await daemons()
  setSts('down')
  const notes = await runFromManual(
    node,
    'guides/operations.md',
    /^helm upgrade .*forceRollout=true.*/m,
    IMPATIENT,
  )
  t.match(notes, 'Warning: forceRollout')
  await replaced(old)
  await eventually('the gauge', async () => (await metric('podmint_exchanges_working')) === 0)
  setSts('up')
})

await t.test("the canary fails on a network that bypasses the rules, and behind Calico's Drop", async (t) => {
  const helmTest = () => node.attempt(['helm', 'test', 'podmint', '--namespace=podmint'])
  // As an eBPF datapath does, this sends requests elsewhere before podmint's rules see them.
  const bypass = `
    chain in { type filter hook prerouting priority -500; ip daddr ${METADATA[4]} notrack ip daddr set ${node.address}; }
    chain out { type filter hook output priority -500; tcp sport 80 notrack ip saddr set ${METADATA[4]}; }`
  const drop = 'chain in { type filter hook input priority 0; iifname cni0 drop; }'
  const cloud = node.start(CLOUD_MOCK)
  await eventually("the node's own service", async () => cloud.output().includes('listening'))
  for (const [rules, words] of [
    [bypass, /another server answers[^]*podLinks: true/],
    [drop, /no answer[^]*defaultEndpointToHostAction/],
  ] as const) {
    await node.run(['nft', '--file', '-'], `table ip network {\n${rules}\n}`)
    const { status, stdout, stderr } = await helmTest()
    await node.run(['nft', 'delete', 'table', 'ip', 'network'])
    t.match({ status, output: stdout + stderr }, { status: 1, output: words })
  }
  t.match(await runFromManual(node, 'guides/operations.md', /^helm test .*/m), /Phase: +Succeeded/)
})

const render = (...flags: string[]) => cluster.helm('template', ...RELEASE, ...flags)

await t.test('a render that loses the provider does not take the node offline', async (t) => {
  const [old] = await daemons()
  const refusals = async () => {
    const { items } = await cluster.get('pods', '--namespace=podmint', DAEMONS)
    return items.filter(({ status }) => JSON.stringify(status).includes('would give them fake ones'))
  }
  const unrecord = () => cluster.kubectl('annotate', 'node', node.name, 'podmint/served-with-')
  t.match(await unrecord(), 'annotated', 'now it is as if 0.2.0 served the node')
  t.equal(await askFrom(cluster, 'web'), 'default/web')
  await cluster.apply(await render('--no-hooks'))
  const [{ metadata }] = await eventually('the refusal', async () => (await refusals())[0] && refusals())
  t.equal(await askFrom(cluster, 'web'), 'default/web', 'the old daemon serves the token that it holds')

  cluster.keepLogs()
  await inRelease('delete', old, `pod/${metadata.name}`, '--grace-period=1')
  await eventually('the refusal, with the old daemon gone', async () => (await refusals()).length === 1)
  t.equal(await askFrom(cluster, 'web', { limitMs: 1000 }), 'no answer')
})

await t.test('a plain render with offline does, twice, and its canaries pass', async (t) => {
  await inRelease('delete', 'jobs', '--all')
  for (const level of ['info', 'warn'])
    await cluster.apply(await render(`--set=offline=true,logLevel=${level}`))
  const last = /name: (podmint-canary-\w+)/.exec(await render('--set=offline=true,logLevel=warn'))![1]
  await inRelease('wait', `job/${last}`, '--for=condition=complete', '--timeout=3m')
  t.match(await inRelease('logs', `job/${last}`), 'mode: offline')
  t.notMatch(JSON.stringify((await cluster.get('node', node.name)).metadata.annotations), 'served-with')

  const withAlerts = await render('--set=offline=true,monitoring.alerts=true')
  await cluster.apply(withAlerts.split(/^---$/m).find((text) => text.includes('kind: CronJob'))!)
  await inRelease('create', 'job', 'scheduled', '--from=cronjob/podmint-canary')
  await inRelease('wait', 'job/scheduled', '--for=condition=complete', '--timeout=3m')
})
