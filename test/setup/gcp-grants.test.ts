// What `setup gcp` grants, and what it records.
import t from 'tap'
import { attributeCondition } from '../../src/tools/setup/attribute-condition.ts'
import { googleSetup } from '../../src/tools/setup/print.ts'
import { scratchFile } from './fake-api.ts'
import { runScript } from './gcloud-stub.ts'
import { BINDING, ISSUER, fakeIssuer } from './issuer.ts'

const account = (namespace: string, googleAccount: string, quotaProject = '') => ({
  apiVersion: 'v1',
  kind: 'ServiceAccount',
  metadata: {
    namespace,
    name: 'web',
    annotations: {
      'iam.gke.io/gcp-service-account': `${googleAccount}.iam.gserviceaccount.com`,
      'iam.gke.io/credential-quota-project': quotaProject,
    },
  },
})
const ACCOUNTS = [
  account('a-1', 'web@team-a', 'team-a'),
  account('a-2', 'web@team-a', 'finance'),
  account('a-3', 'admin@finance'),
  account('stranger', 'web@team-a'),
]
const TENANTS =
  '- {namespaces: [a-*], googleAccounts: ["*@team-a.iam.gserviceaccount.com"], projectId: team-a, projectNumber: 42}'
const manifests = [
  scratchFile(t, 'accounts.yaml', ACCOUNTS.map((item) => JSON.stringify(item)).join('\n---\n')),
]
const site = {
  projectId: 'my-project',
  projectNumber: '42',
  clusterName: 'local',
  clusterLocation: 'us-central1',
}

const setup = ({ kubeconfig }, options = {}) =>
  googleSetup({ cluster: { kubeconfig }, site, keys: 'auto', form: 'gcloud', manifests, ...options } as any)
const granted = ({ calls }) =>
  calls
    .filter((call) => call.includes('add-iam-policy-binding'))
    .map(
      (call) =>
        `${/:([\w-]+):web/.exec(call.join())![1]} ${call[call.indexOf('add-iam-policy-binding') + 1]}`,
    )
const WEB = 'projects/-/serviceAccounts/web@team-a.iam.gserviceaccount.com'
const ALLOWED = [`a-1 ${WEB}`, 'a-1 team-a', `a-2 ${WEB}`]

await t.test(
  'only what a tenant may use is granted, and the script lists it before any command',
  async (t) => {
    const { text, notes } = await setup(await fakeIssuer(t), {
      tenantsFile: scratchFile(t, 't.yaml', TENANTS),
    })
    t.same(granted(await runScript(t, text)), ALLOWED)
    t.same(notes, [
      'It grants these, which the tenants allow:',
      '  a-1/web may act as web@team-a.iam.gserviceaccount.com',
      '  a-1/web may bill the project team-a',
      '  a-2/web may act as web@team-a.iam.gserviceaccount.com',
      'Left out:',
      "  ServiceAccount a-2/web: the quota project finance is not its tenant's",
      '  ServiceAccount a-3/web: its tenant may not use admin@finance.iam.gserviceaccount.com',
      '  ServiceAccount stranger/web: the namespace stranger belongs to no tenant',
    ])
    t.match(text.split('set -euo')[0], notes.map((line) => `# ${line}\n`).join(''))
  },
)

await t.test(
  'without --tenants, those of the installed chart hold, and a look-alike cannot replace them',
  async (t) => {
    const cluster = await fakeIssuer(t)
    const labels = { 'app.kubernetes.io/component': 'daemon' }
    const daemonSets = cluster.objects['/apis/apps/v1/daemonsets'].items
    daemonSets.push({ metadata: { namespace: 'podmint', name: 'podmint', labels } })
    cluster.objects['/api/v1/namespaces/podmint/configmaps'] = {
      items: [{ data: { 'tenants.yaml': TENANTS } }],
    }
    t.same(granted(await runScript(t, (await setup(cluster)).text)), ALLOWED)
    t.match(
      (await setup(cluster, { form: 'terraform' })).text,
      /attribute_condition += "attribute.namespace.startsWith\('a-'\)"/,
    )

    daemonSets.unshift({ metadata: { namespace: 'a-1', name: 'mine', labels } })
    t.same(granted(await runScript(t, (await setup(cluster)).text)), ALLOWED)
  },
)

await t.test(
  "before podmint is installed, a tenant's own DaemonSet and list vouch for nothing",
  async (t) => {
    let status = 404
    const cluster = await fakeIssuer(t, ISSUER, (_method, path) => (path === BINDING ? status : undefined))
    cluster.objects['/apis/apps/v1/daemonsets'].items.push({
      metadata: { namespace: 'a-3', name: 'mine', labels: { 'app.kubernetes.io/component': 'daemon' } },
    })
    cluster.objects['/api/v1/namespaces/a-3/configmaps'] = {
      items: [
        {
          data: {
            'tenants.yaml': '- {namespaces: [a-3], googleAccounts: ["*@finance.iam.gserviceaccount.com"]}',
          },
        },
      ],
    }
    await t.rejects(setup(cluster), /a-3\/mine has podmint's labels, but there is no ClusterRoleBinding/)
    status = 403
    const { text, notes } = await setup(cluster)
    t.same(granted(await runScript(t, text)), [])
    t.match(notes[0], 'the installed tenants and cluster name are not used')
  },
)

await t.test('no tenants admit nobody, and too many for Google are refused', async (t) => {
  t.equal(attributeCondition([]), 'false')
  const namespaces = Array.from({ length: 400 }, (_, index) => `namespace-${index}`)
  t.throws(
    () => attributeCondition([{ namespaces, googleAccounts: [], project: undefined }]),
    /Google takes 4096/,
  )
})

await t.test('the keys are recorded after their upload, and only then', async (t) => {
  const cluster = await fakeIssuer(t)
  const names = { pool: 'pool', providerId: 'kube', manifests: [], shared: false }
  const record = {
    provider: '//iam.googleapis.com/projects/42/locations/global/workloadIdentityPools/pool/providers/kube',
    keyIds: [cluster.key.kid],
  }
  const { uid } = cluster.objects['/api/v1/namespaces/kube-system'].metadata
  for (const [form, shared] of [['gcloud', false], ['keysOnly']]) {
    const patch = {
      metadata: { uid, annotations: { 'podmint/uploaded-keys': JSON.stringify({ ...record, shared }) } },
    }
    const { text } = await setup(cluster, { ...names, form })
    t.same((await runScript(t, text)).patch, patch, form)
    t.has(await runScript(t, text, { UPLOAD_STATUS: '1' }), { status: 1, patch: undefined })
    t.match(await runScript(t, text, { KUBECTL_STATUS: '127' }), {
      status: 0,
      stderr: /not recorded.* run: kubectl /,
    })
  }
  const { flag } = await runScript(t, (await setup(cluster, { ...names, form: 'keysOnly' })).text)
  t.same(JSON.parse(flag('update-oidc', 'jwks')!), { keys: [cluster.key] })
  t.equal(flag('update-oidc', 'attribute-mapping'), undefined)
  t.match((await setup(cluster, { ...names, keys: 'discover' })).text, '\\"keyIds\\":\\"discovered\\"')
})

await t.test('the record says whether the pool is shared, and an upload of keys keeps that', async (t) => {
  const cluster = await fakeIssuer(t)
  const recordAfter = async (options: object) => {
    const { text } = await setup(cluster, { pool: 'pool', providerId: 'kube', manifests: [], ...options })
    const { patch } = await runScript(t, text)
    cluster.objects['/api/v1/namespaces/kube-system'] = patch
    return JSON.parse(patch.metadata.annotations['podmint/uploaded-keys'])
  }
  t.equal((await recordAfter({ shared: true })).shared, true)
  t.equal((await recordAfter({ form: 'keysOnly' })).shared, true)
  t.equal((await recordAfter({ form: 'keysOnly', providerId: 'other' })).shared, undefined)
})
