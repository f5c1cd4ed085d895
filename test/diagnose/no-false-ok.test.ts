// Each test breaks one thing in a healthy cluster, and expects doctor to name that and nothing else.
import t from 'tap'
import { diagnose } from '../../src/tools/doctor/doctor.ts'
import { ADDRESS, PROVIDER, account, daemon, denial, fakeCluster, labels, workload } from './fake-cluster.ts'

const WEB = { namespace: 'app', name: 'web-1' }
const LINK = 'iam.gke.io/gcp-service-account'
const problem = (code: string, cause = 'the cause') => ({ code, cause, fix: 'the fix' })
const SILENCE = { daemon: undefined, problem: problem('no-answer', `no answer from http://${ADDRESS}`) }

async function doctor({ api }, options = {}) {
  // It races ahead, so that doctor reads a log once and does not wait for more.
  let time = 0
  const clock = { now: () => (time += 7000) }
  const steps: Record<string, any> = {}
  const progress: string[] = []
  await diagnose({
    api,
    clock,
    maxNodes: 50,
    report: (result) => (steps[result.step] = result),
    progress: (_node, done, total) => progress.push(`${done}/${total}`),
    ...options,
  } as any)
  const faults = Object.values(steps).filter(({ status }) => status !== 'ok' && status !== 'skipped')
  return { steps, progress, faults: faults.map(({ status, step }) => `${status} ${step}`) }
}

function withWeb(cluster = fakeCluster(), annotations = {}) {
  cluster.objects.pods!.push(workload('web-1', 'web'))
  cluster.objects.serviceaccounts!.push(account('web', annotations))
  return cluster
}

await t.test('a healthy cluster is probed on every node', async (t) => {
  const cluster = fakeCluster(3)
  const { faults, steps, progress } = await doctor(cluster)
  t.same(faults, [])
  t.same(
    cluster.probes.map(({ spec }) => spec.nodeName),
    ['node1', 'node2', 'node3'],
  )
  t.same(progress, ['1/3', '2/3', '3/3'])
  t.match(steps.sts, { status: 'ok', detail: '(on 3 nodes)' })
})

await t.test('above the limit a sample is probed and the report says so; --node probes one', async (t) => {
  const cluster = fakeCluster(600)
  const { faults, steps } = await doctor(cluster)
  t.same(faults, ['warning coverage'])
  t.match(steps.coverage.detail, 'only 50 of 600 nodes')
  t.equal(new Set(cluster.probes.splice(0).map(({ spec }) => spec.nodeName)).size, 50)
  t.same((await doctor(cluster, { node: 'node7' })).faults, [])
  t.same(
    cluster.probes.map(({ spec }) => spec.nodeName),
    ['node7'],
  )
  await t.rejects(doctor(cluster, { node: 'typo' }), { kind: 'invalid' })

  cluster.objects.pods![599] = daemon('node600', { ready: false })
  t.match(
    (await doctor(cluster)).steps.daemonset,
    { status: 'broken', nodes: ['node600'] },
    'readiness is read for all',
  )
})

await t.test('one node that pods cannot reach is named, and nothing behind it is called ok', async (t) => {
  const cluster = fakeCluster(3)
  cluster.probe = ({ spec }) => (spec.nodeName === 'node2' ? SILENCE : {})
  cluster.logs.podmint = [{ reason: 'firewall', packets: 3 }]
  const { faults, steps } = await doctor(cluster)
  t.same(faults, ['broken interception'])
  t.match(steps.interception, { detail: /^on node2: no answer/, nodes: ['node2'] })
  t.match(steps.sts, { status: 'skipped', detail: 'on node2: not reached' })
})

await t.test("a host firewall is told from a bypass by the daemon's log", async (t) => {
  const cluster = fakeCluster(1)
  const interception = async () => (await doctor(cluster)).steps.interception
  cluster.probe = () => ({ daemon: undefined, problem: problem('other-server') })
  t.match(await interception(), { detail: 'podLinks: true', fix: '--set podLinks=true' })
  cluster.objects.pods = [daemon('node1', { args: ['--pod-links'] })]
  t.match((await interception()).fix, '-c links')
  cluster.probe = () => SILENCE
  cluster.logs.podmint = [{ level: 'warn', reason: 'firewall', packets: 3, msg: 'allow 988' }]
  t.match(await interception(), { detail: /dropped the request \(firewall\)$/, fix: 'allow 988' })
  cluster.forbidden = ['log']
  t.match(await interception(), { status: 'broken', fix: 'the fix' })

  cluster.forbidden = []
  cluster.logs.podmint.push({ level: 'error', msg: 'requests are dropped' })
  cluster.objects.pods = [daemon('node1', { ready: false })]
  t.match((await doctor(cluster)).steps.daemonset.detail, 'not ready (requests are dropped)')
})

await t.test('a node that a reboot would leave open gets a warning', async (t) => {
  const cluster = fakeCluster(1)
  cluster.logs['boot-guard']!.push({ msg: 'a reboot will leave a gap', reason: 'the node has no systemd' })
  t.match((await doctor(cluster)).steps['boot-guard'], {
    status: 'warning',
    detail: 'on node1: the node has no systemd',
  })
  cluster.objects.pods![0].spec.containers.pop()
  t.match((await doctor(cluster)).steps['boot-guard'], { status: 'warning', fix: 'bootGuard=install' })
})

await t.test('a daemon that is ready because it has uninstalled serves nobody', async (t) => {
  const cluster = fakeCluster(1)
  cluster.objects.pods = [daemon('node1', { args: ['--uninstall'] })]
  t.same((await doctor(cluster)).faults, ['broken daemonset'])
  cluster.objects.pods.push(daemon('node1', { name: 'new', ready: false }))
  t.match((await doctor(cluster)).steps.daemonset, { status: 'broken', detail: 'on node node1 is not ready' })
  cluster.objects.pods = []
  t.match((await doctor(cluster)).steps.daemonset, { status: 'broken', detail: 'no daemon runs on any node' })
})

await t.test(
  'a successor may be starting, but one that crashes is named, and RBAC is not blamed',
  async (t) => {
    const cluster = fakeCluster(1)
    const successor = (container: object) => {
      cluster.objects.pods![1] = daemon('node1', {
        name: 'new',
        ready: false,
        status: { containerStatuses: [container] },
      })
    }
    successor({ state: { waiting: { reason: 'ContainerCreating' } } })
    t.match((await doctor(cluster)).steps.daemonset, { status: 'warning', detail: 'a rollout is under way' })

    const terminated = { exitCode: 2, message: 'podmint: --provider: bad value\n' }
    successor({
      restartCount: 3,
      state: { waiting: { reason: 'CrashLoopBackOff' } },
      lastState: { terminated },
    })
    cluster.probe = () => ({ problem: problem('token-request-policy') })
    const { steps } = await doctor(cluster)
    t.match(steps.daemonset, {
      detail: 'CrashLoopBackOff: podmint: --provider',
      fix: 'kubectl -n podmint logs pod/new',
    })
    t.match(steps['token-request'].fix, 'helm rollback')
    cluster.objects.pods!.shift()
    t.match((await doctor(cluster)).steps.daemonset, {
      detail: /^the daemon on node node1 .*CrashLoopBackOff/,
    })
  },
)

await t.test('an admission policy that is gone, unbound or only warns is found', async (t) => {
  const breaks = [
    (objects) => objects.validatingadmissionpolicybindings.pop(),
    (objects) => objects.validatingadmissionpolicies.pop() && objects.validatingadmissionpolicybindings.pop(),
    (objects) => (objects.validatingadmissionpolicybindings[0].spec.validationActions = ['Warn']),
  ]
  for (const change of breaks) {
    const cluster = fakeCluster()
    change(cluster.objects)
    t.same((await doctor(cluster)).faults, ['broken admission'])
  }
})

await t.test('what the user may not read is unknown, never ok', async (t) => {
  const cluster = fakeCluster()
  cluster.forbidden = ['validatingadmissionpolicies', 'nodes', 'namespaces', 'events', 'clusterroles', 'log']
  const unread = ['admission', 'coverage', 'drops', 'boot-guard', 'key-upload', 'denials', 'image-pull']
  t.same(
    (await doctor(cluster)).faults,
    unread.map((step) => `unknown ${step}`),
  )
})

await t.test('a key that Google lacks is found before it signs, and a retired one after', async (t) => {
  const cluster = fakeCluster()
  cluster.keyIds = ['one', 'two']
  const { faults, steps } = await doctor(cluster)
  t.same(faults, ['broken key-upload'])
  t.match(steps['key-upload'], { detail: 'key two', fix: /--provider-id=kube --keys-only \| bash$/ })
  cluster.keyIds = []
  t.match((await doctor(cluster)).steps['key-upload'], {
    status: 'warning',
    detail: 'still trusts the key one',
  })
  cluster.objects.namespaces![0].metadata.annotations = {}
  t.match((await doctor(cluster)).steps['key-upload'], { status: 'warning', detail: 'no record' })
})

await t.test('the fix for a provider keeps --shared, or says that doctor cannot tell', async (t) => {
  const cluster = fakeCluster(1)
  cluster.probe = () => ({ problem: problem('sts-token-rejected') })
  const fixWith = async (record: object) => {
    cluster.objects.namespaces![0].metadata.annotations['podmint/uploaded-keys'] = JSON.stringify({
      provider: `//iam.googleapis.com/${PROVIDER}`,
      ...record,
    })
    return (await doctor(cluster)).steps.sts.fix
  }
  t.match(await fixWith({ shared: true }), /--provider-id=kube --shared$/)
  t.match(await fixWith({ shared: false }), /--provider-id=kube$/)
  for (const record of [{}, { shared: false, provider: 'another' }])
    t.match(await fixWith(record), /--provider-id=kube +# add --shared if/)
  cluster.forbidden = ['namespaces']
  t.match(await fixWith({ shared: false }), '# add --shared if')
})

await t.test('a denied workload is a fault for as long as it is still denied', async (t) => {
  const cluster = withWeb()
  const refusal =
    'IAM Credentials impersonation of x for ServiceAccount app/web was refused (SERVICE_DISABLED)'
  cluster.objects.events = [denial('web-1', 'web', refusal)]
  cluster.probe = ({ spec }) =>
    spec.serviceAccountName === 'web' ? { podToken: problem('impersonation-refused') } : {}
  const { faults, steps } = await doctor(cluster)
  t.same(faults, ['broken denials'])
  t.match(steps.denials, { detail: 'pod app/web-1 is denied', fix: 'the fix' })
  t.same((await doctor(cluster, { namespace: 'other' })).faults, [])
  t.same((await doctor(cluster, { node: 'node2' })).faults, [])

  cluster.probe = () => ({})
  t.match((await doctor(cluster)).steps.denials, { status: 'ok', detail: 'given a token now: app/web' })
  cluster.objects.events.push(
    denial('gone', 'job', refusal),
    denial('old', 'old', 'in any words', 0, 'revoked'),
    denial('stranger', 'stranger', 'in any words', 0, 'no-tenant'),
  )
  t.match((await doctor(cluster)).steps.denials, { status: 'warning', detail: /since: app\/job$/ })
})

await t.test(
  "a pod's intended refusal does not hide an outage, nor does its wording choose the step",
  async (t) => {
    const cluster = withWeb()
    const faultsOf = async (report: object) => {
      cluster.probe = () => report
      return (await doctor(cluster, { pod: WEB })).faults
    }
    t.same(await faultsOf({ podToken: problem('revoked') }), ['refused tenant'])
    t.same(await faultsOf({ podToken: problem('no-tenant'), problem: problem('sts-unavailable') }), [
      'refused tenant',
      'broken sts',
    ])
    t.same(await faultsOf({ podToken: problem('account-unreadable', 'ServiceAccount tenant-a/web') }), [
      'broken daemon',
    ])
    t.same(await faultsOf({ problem: problem('tenants-unreadable') }), ['broken daemon'])
  },
)

await t.test('offline tokens pass in silence only if offline was asked for', async (t) => {
  const cluster = fakeCluster(1)
  const [daemonSet] = cluster.objects.daemonsets!
  const revision = (revision: number, ...args: string[]) => ({
    metadata: { namespace: 'podmint', labels: labels('daemon') },
    revision,
    data: { spec: { template: { spec: { containers: [{ args }] } } } },
  })
  daemonSet.spec.template.spec.containers[0].args = []
  t.same((await doctor(cluster)).faults, ['warning mode'])
  cluster.objects.controllerrevisions = [revision(3), revision(1, `--provider=${PROVIDER}`)]
  t.same((await doctor(cluster)).faults, ['broken mode'])
  cluster.objects.controllerrevisions.push(revision(2, '--offline'))
  t.same((await doctor(cluster)).faults, ['warning mode'])
  daemonSet.spec.template.spec.containers[0].args = ['--offline']
  t.same((await doctor(cluster)).faults, [])
})

await t.test('a kubelet without its flags is named', async (t) => {
  const cluster = fakeCluster()
  const rules = [{ verbs: ['request-serviceaccounts-token-audience'], resources: ['audience'] }]
  cluster.objects.clusterroles = [{ metadata: { labels: labels('image-pulls') }, rules }]
  cluster.kubeletMetrics = (path) =>
    path.includes('/node1/') ? 'kubelet_credential_provider_config_info{hash="1"} 1\n' : ''
  t.match((await doctor(cluster)).steps['image-pull'], { status: 'broken', nodes: ['node2'] })
  t.match((await doctor(cluster, { node: 'node1' })).steps['image-pull'], { status: 'ok' })
})

await t.test(
  'a NetworkPolicy is blamed only if a neighbour gets the answer that the pod does not',
  async (t) => {
    const cluster = withWeb()
    cluster.objects.networkpolicies = [
      { metadata: { namespace: 'app', name: 'egress' }, spec: { policyTypes: ['Egress'] } },
    ]
    cluster.logs.podmint = [{ reason: 'firewall', packets: 3 }]
    const faults = async () => (await doctor(cluster, { pod: WEB })).faults
    t.same(await faults(), [], 'as on a network that enforces none, or with podLinks')
    cluster.probe = ({ metadata }) => (metadata.namespace === 'app' ? SILENCE : {})
    t.same(await faults(), ['broken network-policy'])
    cluster.probe = () => SILENCE
    t.same(await faults(), ['broken interception'])
  },
)

await t.test(
  'a pod on a node with no daemon is pointed to federation, and needs none once it federates',
  async (t) => {
    const linked = 'web@my-project.iam.gserviceaccount.com'
    const cluster = withWeb(fakeCluster(), { [LINK]: linked })
    const pod = cluster.objects.pods!.at(-1)
    cluster.objects.nodes!.push({ metadata: { name: 'windows' } })
    pod.spec.nodeName = 'windows'
    t.match((await doctor(cluster)).steps.coverage, { status: 'warning', nodes: ['windows'] })
    t.match((await doctor(cluster, { pod: WEB })).steps.daemonset, {
      status: 'broken',
      detail: 'no daemon runs on node windows',
      fix: `podmint inject --federation --provider=${PROVIDER} --project-id=my-project`,
    })

    const config = {
      audience: `//iam.googleapis.com/${PROVIDER}`,
      service_account_impersonation_url: `https://iam.example/v1/projects/-/serviceAccounts/${linked}:generateAccessToken`,
    }
    const env = [{ name: 'GOOGLE_APPLICATION_CREDENTIALS', value: '/config.json' }]
    pod.metadata.annotations = { 'podmint/federation': JSON.stringify(config) }
    pod.spec.containers = [{ name: 'main', env, volumeMounts: [{ name: 'podmint-federation' }] }]
    cluster.probes.length = 0
    t.match(await doctor(cluster, { pod: WEB }), {
      faults: { length: 0 },
      steps: { federation: { status: 'ok' }, sts: { status: 'skipped' } },
    })
    t.same(cluster.probes, [])

    const settings = cluster.objects.daemonsets![0].spec.template.spec.containers[0]
    settings.args = [...settings.args, '--audience=custom']
    t.match((await doctor(cluster, { pod: WEB })).steps.federation, {
      status: 'warning',
      fix: '--audience=custom',
    })
    const sources = [{ serviceAccountToken: { audience: 'custom' } }]
    pod.spec.volumes = [{ name: 'podmint-federation', projected: { sources } }]
    t.same((await doctor(cluster, { pod: WEB })).faults, [])

    const { annotations } = cluster.objects.serviceaccounts![0].metadata
    annotations[LINK] = 'other@my-project.iam.gserviceaccount.com'
    t.same((await doctor(cluster, { pod: WEB })).faults, ['broken federation'])
    annotations['podmint/revoked'] = 'now'
    t.match((await doctor(cluster, { pod: WEB })).steps['service-account'], {
      status: 'warning',
      detail: 'still gets tokens',
    })
    delete annotations['podmint/revoked']
    cluster.objects.configmaps = [
      { metadata: { namespace: 'podmint', name: 'podmint-revocations' }, data: { 'app.web': '' } },
    ]
    t.match((await doctor(cluster, { pod: WEB })).steps['service-account'], { detail: 'still gets tokens' })
  },
)

await t.test("doctor runs no image from a DaemonSet that a tenant has labelled as podmint's", async (t) => {
  const cluster = withWeb()
  cluster.objects.daemonsets!.unshift({
    metadata: { namespace: 'a-tenant', name: 'mine', labels: labels('daemon') },
  })
  t.same((await doctor(cluster, { pod: WEB })).faults, [], 'the ClusterRoleBinding tells the two apart')
  cluster.probes.length = 0
  cluster.forbidden = ['clusterrolebindings']
  await t.rejects(doctor(cluster, { pod: WEB }), /a-tenant\/mine and podmint\/podmint/)
  cluster.forbidden = []
  cluster.objects.daemonsets!.pop()
  cluster.objects.clusterrolebindings = []
  await t.rejects(doctor(cluster, { pod: WEB }), /a-tenant\/mine/, 'nor where podmint is not installed')
  t.same(cluster.probes, [])
})

await t.test('a DaemonSet that may be a look-alike is unknown, and the other steps still run', async (t) => {
  const cluster = withWeb()
  cluster.forbidden = ['clusterrolebindings']
  const { faults, steps } = await doctor(cluster, { pod: WEB })
  t.same(faults, ['unknown daemonset'])
  t.match(steps.daemonset.detail, /^ready on node node1; .*ClusterRoleBinding podmint.*podmint\/podmint/)
  t.match(steps.sts, { status: 'ok' })

  // An ordinary tenant's pods are not let on the host's network.
  cluster.probes.length = 0
  cluster.objects.pods![0].spec.hostNetwork = false
  t.match((await doctor(cluster, { pod: WEB })).steps.daemonset, {
    status: 'broken',
    detail: 'ClusterRoleBinding',
  })
  t.same(cluster.probes, [], "its image is not run under the pod's ServiceAccount")

  cluster.objects.pods!.at(-1).spec.containers[0].volumeMounts = [{ name: 'podmint-federation' }]
  cluster.objects.pods!.at(-1).metadata.annotations = { 'podmint/federation': '{}' }
  t.match((await doctor(cluster, { pod: WEB })).steps, { federation: {}, daemonset: { status: 'unknown' } })
})
