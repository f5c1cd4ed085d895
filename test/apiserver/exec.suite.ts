// `podmint exec` as a real ServiceAccount, with `podmint sts` in Google's place.
import t from 'tap'
import { LINKED, WEB_EMAIL } from '../local/manifests.ts'
import { FLAVOR, TOKEN_PATH } from '../support/http.ts'
import { describeToken } from '../support/offline-token.ts'
import { runPodmint, startPodmint } from '../support/podmint.ts'
import { startApiServer } from './api-server.ts'

const CLUSTER = 'https://container.googleapis.com/v1/projects/demo/locations/us-central1/clusters'

await t.test('exec with a cluster', async (t) => {
  const api = await startApiServer(t)
  const web = await api.account('app/web', LINKED)
  await Promise.all([api.account('app/db'), api.account('app/developer')])
  const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { namespace: 'app', name: 'act-as' } }
  const rules = [
    { apiGroups: [''], resources: ['serviceaccounts'], verbs: ['get'] },
    { apiGroups: [''], resources: ['serviceaccounts/token'], verbs: ['create'], resourceNames: ['web'] },
  ]
  await api.create({ ...rbac, kind: 'Role', rules })
  await api.create({
    ...rbac,
    kind: 'RoleBinding',
    roleRef: { kind: 'Role', name: 'act-as' },
    subjects: [{ kind: 'ServiceAccount', namespace: 'app', name: 'developer' }],
  })
  const kubeconfig = `--kubeconfig=${await api.kubeconfigOf('app/developer')}`
  const sts = await startPodmint(t, ['sts', `--kubeconfig=${api.adminKubeconfig}`, '--listen=127.0.0.1:0'])
  const provider = (cluster = 'local') => [
    `--provider=identitynamespace:demo.svc.id.goog:${CLUSTER}/${cluster}`,
    `--sts-url=http://${sts.ready.listen}`,
    `--iam-credentials-url=http://${sts.ready.listen}`,
    '--project-id=demo',
    '--project-number=1234567890',
  ]

  /** The command asks as this user, and then as `nobody`, when a token is already cached. */
  const script = `const ask = () => new Promise((resolve) => require('http').get(
      'http://' + process.env.GCE_METADATA_HOST + '${TOKEN_PATH}', { agent: false, headers: ${JSON.stringify(FLAVOR)} },
      (reply) => reply.on('data', (body) => resolve({ status: reply.statusCode, body: String(body) }))))
    ask().then(async (own) => { process.setuid(65534); console.log(JSON.stringify({ own, other: await ask() })) })`
  const exec = (...flags: string[]) =>
    runPodmint(['exec', kubeconfig, ...flags, '--', process.execPath, '-e', script])

  for (const [side, flags] of Object.entries({ 'a provider': provider(), 'the embedded offline side': [] })) {
    await t.test(
      `with ${side}, the user's command gets the account's token and another user gets none`,
      async (t) => {
        const { status, stdout, stderr } = await exec('--as=app/web', ...flags)
        t.equal(status, 0, 'it ran', { stderr })
        const { own, other } = JSON.parse(stdout)
        t.has(describeToken(JSON.parse(own.body).access_token), {
          serviceAccountUid: web.metadata.uid,
          googleAccount: WEB_EMAIL,
        })
        t.match(other, { status: 403, body: /serves only user 0, and this connection belongs to user 65534/ })
      },
    )
  }

  await t.test('a refusal names its cause, and the command does not start', async (t) => {
    const faults: [string[], RegExp][] = [
      [['--as=app/db', ...provider()], /^podmint: TokenRequest .* 403 .*serviceaccounts\/token/m],
      [['--as=app/gone', ...provider()], /^podmint: .*"gone" not found/m],
      [['--as=app/web', ...provider('other')], /^podmint: STS exchange .* was refused/m],
    ]
    for (const [flags, stderr] of faults) t.match(await exec(...flags), { status: 1, stdout: /^$/, stderr })
  })
})
