// Revocation and tenants with a real API server, real RBAC and real Helm. The daemon has the chart's rights.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { CHART } from '../cluster/harness.ts'
import { attempt, succeed } from '../cluster/sandbox.ts'
import { TOKEN_PATH, get } from '../support/http.ts'
import { ROOT, runPodmint, spawnPodmint } from '../support/podmint.ts'
import { until } from '../support/wait.ts'
import { pathOf, serveArgs, startApiServer } from './api-server.ts'
import { TOOLS } from './control-plane.ts'
import { PATIENCE_MS, startDaemon } from './daemon.ts'

const MAPS = '/api/v1/namespaces/podmint/configmaps'
const MAP = `${MAPS}/podmint-revocations`
const WATCH = '--revocations=podmint/podmint-revocations'
const [WEB, JOB, OTHER, LATE] = ['127.0.0.2', '127.0.0.3', '127.0.0.4', '127.0.0.5']

const api = await startApiServer(t, { flags: ['--allow-privileged'] })
const env = { PATH: `${TOOLS}:${process.env.PATH}`, KUBECONFIG: api.adminKubeconfig, HOME: api.folder }
const kubectl = (...args: string[]) => succeed(['kubectl', ...args], { env })
const helm = (...args: string[]) => attempt(['helm', '--namespace=podmint', ...args], { env })
const upgrade = (...flags: string[]) => helm('upgrade', '--install', 'podmint', CHART, '--no-hooks', ...flags)
const podmint = (...args: string[]) => runPodmint([...args, `--kubeconfig=${api.adminKubeconfig}`])
const entries = async () =>
  Object.keys((await api.request('GET', MAP)).data).filter((key) => key !== 'version')
const markOf = async (name: string) =>
  (await api.request('GET', pathOf('serviceaccounts', name))).metadata.annotations?.['podmint/revoked']

await kubectl('delete', `--filename=${join(ROOT, 'deploy/podmint.yaml')}`, '--ignore-not-found')
const installed = await upgrade('--set=tenants[0].namespaces={*}')
if (installed.status !== 0) throw new Error(installed.stderr)
const rights = await api.daemonKubeconfig()
for (const [name, address] of Object.entries({ 'app/web': WEB, 'app/job': JOB, 'other/web': OTHER })) {
  await api.account(name)
  await api.pod(name, name.split('/')[1]!, address)
}
// The tenant may do anything in its own namespace.
await api.account('app/owner')
await kubectl(
  '-n=app',
  'create',
  'rolebinding',
  'all',
  '--clusterrole=cluster-admin',
  '--serviceaccount=app:owner',
)
const owner = await api.kubeconfigOf('app/owner')
const asOwner = (...args: string[]) => runPodmint([...args, `--kubeconfig=${owner}`])

const daemon = await startDaemon(t, rights, WATCH)
const statuses = async (...from: string[]) =>
  (await Promise.all(from.map((address) => daemon.ask(address)))).map(({ status }) => status).join()
const untilStatuses = (expected: string, ...from: string[]) =>
  until(`the statuses ${expected}`, async () => (await statuses(...from)) === expected, PATIENCE_MS)
const removeMark = (name: string) =>
  api.request('PATCH', pathOf('serviceaccounts', name), { metadata: { annotations: null } })

await t.test('nothing that the tenant does lifts a revocation, or gets in its way', async (t) => {
  const held = await daemon.token(WEB)
  const lookAlike = await api.request('GET', '/apis/apps/v1/namespaces/podmint/daemonsets/podmint')
  await api.create({
    ...lookAlike,
    metadata: { namespace: 'app', name: 'a', labels: lookAlike.metadata.labels },
  })

  t.match(await podmint('revoke', 'app/web'), {
    status: 0,
    stdout: /^app\/web is revoked[^\n]*\n\n/,
    stderr: /^$/,
  })
  await untilStatuses('403,200,200', WEB, JOB, OTHER)
  t.ok(await markOf('app/web'), 'the annotation, which is all that 0.2.0 reads, is set too')

  t.match(await asOwner('revoke', 'app/web', '--undo'), { stdout: /unless the cluster's administrator/ })
  await api.remove('serviceaccounts', 'app/web')
  await until('the deletion', async () => (await daemon.ask(WEB)).text.includes('does not exist'))
  await api.account('app/web')
  const refusal = await until('the new account', async () => {
    const reply = await daemon.ask(WEB)
    return !reply.text.includes('does not exist') && reply
  })
  t.match(refusal, { status: 403, text: /is revoked. Fix: ask the cluster's administrator\s*$/ })

  t.match(await runPodmint(['exec', `--kubeconfig=${api.adminKubeconfig}`, '--as=app/web', '--', 'true']), {
    status: 1,
    stderr: /app\/web is revoked/,
  })
  t.match(
    (await podmint('identities', '--namespace=app')).stdout,
    /^app +web +1 +revoked [^]*^app\/web was revoked at 20\S+Z by admin$/m,
  )
  t.match(await podmint('revoke', 'app/web', '--undo'), { status: 0, stdout: 'app/web gets tokens again.' })
  await untilStatuses('200', WEB)
  t.not((await daemon.token(WEB)).value, held.value)

  const events = (await api.request('GET', '/api/v1/namespaces/podmint/events')).items
  t.same(events.map(({ message }: any) => message).sort(), [
    'admin lifted the revocation of app/web',
    'admin revoked app/web',
  ])
  t.match(await daemon.logged('revoked'), { serviceAccount: 'app/web', record: /"by":"admin"/ })
  t.match(await daemon.logged('revocation lifted'), { serviceAccount: 'app/web' })
})

await t.test('an owner can still stop their own account, and --undo lifts that too', async (t) => {
  t.match(await asOwner('revoke', 'app/job'), { status: 0, stdout: /Only its annotation says so/ })
  await untilStatuses('403', JOB)
  t.match(await asOwner('revoke', 'app/*'), { status: 1, stdout: /^$/ })
  t.match((await podmint('identities', '--namespace=app')).stdout, /app\/job has only the annotation/)
  await podmint('revoke', 'app/job', '--undo')
  await untilStatuses('200', JOB)
  for (const typo of [['app/wbe'], ['app/wbe', '--undo'], ['apq/*']])
    t.match(await podmint('revoke', ...typo), { status: 2, stderr: /there is no/ })
  t.same(await entries(), [])
})

await t.test('--revocations is believed only if the daemons are seen to watch that ConfigMap', async (t) => {
  for (const words of [['app/web'], ['app/*'], ['app/web', '--undo']]) {
    t.match(await podmint('revoke', ...words, '--revocations=podmint/slip'), {
      status: 2,
      stdout: /^$/,
      stderr: /podmint\/podmint-revocations, not podmint\/slip/,
    })
  }
  t.equal((await api.attempt('GET', `${MAPS}/slip`)).status, 404)
  t.match(await podmint('revoke', 'app/web', WATCH), { status: 0, stderr: /^$/ })
  t.same(await entries(), ['app.web'])
  t.match(await podmint('revoke', 'app/web', '--undo', WATCH), { status: 0 })

  // The owner may not list DaemonSets.
  const unchecked = { status: 1, stderr: /could not check that the daemons watch app\/mine/ }
  const mine = (...words: string[]) => asOwner('revoke', ...words, '--revocations=app/mine')
  t.match(await mine('app/web'), { ...unchecked, stdout: /Only its annotation/ })
  t.ok((await api.request('GET', '/api/v1/namespaces/app/configmaps/mine')).data['app.web'])
  t.match(await mine('app/web', '--undo'), { ...unchecked, stdout: /unless the cluster's administrator/ })
  t.match(await mine('app/*'), { ...unchecked, stdout: /^app\/\* is not known to be revoked/ })
  await mine('app/*', '--undo')
  await untilStatuses('200,200', WEB, JOB)
})

await t.test("a namespace's revocation covers future accounts, and its undoing no other", async (t) => {
  await podmint('revoke', 'app/job')
  t.match(await podmint('revoke', 'app/*'), { status: 0 })
  await api.account('app/late')
  await api.pod('app/late', 'late', LATE)
  await untilStatuses('403,403,403,200', WEB, JOB, LATE, OTHER)
  t.equal(await markOf('app/web'), 'app/*')
  t.match(await podmint('revoke', 'app/web', '--undo'), { status: 1, stdout: /still revoked/ })

  t.match(await podmint('revoke', 'app/*', '--undo'), { status: 0, stderr: /stay revoked.*job/ })
  await untilStatuses('200,403,200', WEB, JOB, LATE)
})

await t.test(
  'revoke says what it could not stop, and one account does not keep it from the rest',
  async (t) => {
    await api.account('odd/full', { padding: 'x'.repeat(256 * 1024 - 10) })
    await api.account('odd/web')
    const containers = [
      { name: 'main', image: 'none', volumeMounts: [{ name: 'podmint-federation', mountPath: '/f' }] },
    ]
    await api.pod('odd/windows', 'web', [], {
      spec: { containers, volumes: [{ name: 'podmint-federation' }] },
    })
    t.match(await podmint('revoke', 'odd/*'), {
      status: 1,
      stdout: /^odd\/\* is revoked[^]*stay valid for up to an hour/,
      stderr: /cached registry login.*odd\/full[^]*still get tokens: windows/,
    })
    t.equal(await markOf('odd/web'), 'odd/*')
    t.match(await podmint('revoke', 'odd/web', '--drop-tokens'), { status: 0, stdout: /still revoked/ })
    t.match(await podmint('revoke', 'odd/*', '--undo'), { status: 0 })
  },
)

await t.test('Helm neither resets the revocations nor drops the tenants unasked', async (t) => {
  const history = (await helm('history', 'podmint')).stdout
  t.match(await upgrade('--set=logLevel=debug'), {
    status: 1,
    stderr: /has tenants.*--reset-then-reuse-values.*tenants=false/,
  })
  t.match(await upgrade('--set=tenants[0].namespaces={App}'), { status: 1, stderr: /lower case/ })
  t.equal((await helm('history', 'podmint')).stdout, history)

  t.match(await upgrade('--set=tenants=false'), { status: 0 })
  t.match(await kubectl('-n=podmint', 'get', 'daemonset/podmint', '-o=json'), '--without-tenants')
  t.match(await upgrade('--set=logLevel=debug'), { status: 0 })
  t.match(await helm('rollback', 'podmint', '1', '--no-hooks'), { status: 0 })
  t.same(await entries(), ['app.job'])
})

await t.test('a daemon may read that one ConfigMap, and write none', async (t) => {
  const asDaemon = async (method: string, path: string, body?: object) =>
    (await api.attempt(method, path, body, rights.token)).status
  t.same(
    [
      await asDaemon('GET', `${MAPS}?fieldSelector=metadata.name=podmint-revocations`),
      await asDaemon('GET', MAPS),
      await asDaemon('PATCH', MAP, { data: null }),
      await asDaemon('DELETE', MAP),
    ],
    [200, 403, 403, 403],
  )
})

await t.test('concurrent commands all hold, even as they race to make the ConfigMap', async (t) => {
  await api.request('DELETE', MAP)
  const names = ['a', 'b', 'c', 'x'.repeat(253)].map((name) => `many/${name}`)
  for (const name of names) await api.account(name)
  const results = await Promise.all(names.map((name) => podmint('revoke', name)))
  t.same(
    results.map(({ status, stderr }) => status + stderr),
    ['0', '0', '0', '0'],
  )
  t.equal((await entries()).length, 4)
})

await t.test('at the limit one more account is refused aloud, and a namespace is not', async (t) => {
  const record = JSON.stringify({ by: 'u'.repeat(128), at: new Date().toISOString() })
  const keys = Array.from({ length: 1996 }, (_, index) => `full.${String(index).padEnd(248, 'x')}`)
  await api.request('PATCH', MAP, { data: Object.fromEntries(keys.map((key) => [key, record])) })
  t.match(await podmint('revoke', 'other/web'), {
    status: 1,
    stderr: /limit.*'other\/\*'/,
    stdout: /Only its annotation/,
  })
  t.match(await podmint('revoke', 'other/*'), { status: 0 })
  await removeMark('other/web')
  await untilStatuses('403', OTHER)
  await api.request('DELETE', MAP)
  await untilStatuses('200', OTHER)
})

await t.test('unreadable revocations stop all tokens, and everything says how to mend them', async (t) => {
  await api.request('POST', MAPS, { metadata: { name: 'podmint-revocations' }, data: { version: '2' } })
  await daemon.reaches('podmint_revocations_outdated', 1)
  const fix = /has the version "2".*kubectl -n podmint edit configmap podmint-revocations/
  t.match(await daemon.ask(WEB), { status: 503, text: fix })
  t.match(await daemon.admin('/readyz'), { status: 503, text: fix })
  t.match((await daemon.ask(WEB, '/podmint/v1/status')).json.problem, {
    code: 'revocations-unreadable',
    message: fix,
  })
  t.match(await podmint('identities', '-A'), { status: 1, stderr: fix })
  t.match(await podmint('revoke', 'app/*'), { status: 1, stderr: /use a newer one/ })
  t.same(await entries(), [])

  await api.request('PATCH', MAP, { data: { version: '1' } })
  await untilStatuses('200', WEB)
  t.match(await daemon.admin('/readyz'), { status: 200 })
})

await t.test('a daemon that may not read the revocations serves nobody', async (t) => {
  const blind = spawnPodmint(serveArgs(rights, '--revocations=podmint/another'))
  t.teardown(() => blind.stop('SIGKILL'))
  const { listen } = await blind.logged('listening')
  t.match(await get(`http://${listen}`, TOKEN_PATH, { from: WEB }), { status: 503 })
  t.match(await blind.ended, { status: 1, stderr: /configmaps.*403.*Fix: / })
})

await t.test('a daemon that starts on malformed tenants serves with the last good ones', async (t) => {
  const file = join(api.folder, 'tenants.yaml')
  const flags = [`--tenants=${file}`, `--tenants-copy=${file}.copy`]
  writeFileSync(file, '- namespaces: [app]')
  await (await startDaemon(t, rights, ...flags)).stop()
  writeFileSync(file, '- namespaces: [App]')
  const { ask, token } = await startDaemon(t, rights, ...flags)
  await token(WEB)
  t.match(await ask(OTHER), { status: 403, text: /no tenant/ })
  t.match((await ask(WEB, '/podmint/v1/status')).json.problem, {
    code: 'tenants-unreadable',
    message: /tenants.yaml:1: .*lower case/,
  })
})

await t.test('a revocation that is made as the API server returns takes effect', async (t) => {
  await api.restart()
  await until('the revocation', async () => (await podmint('revoke', 'app/*')).status === 0, PATIENCE_MS)
  await untilStatuses('403,200', WEB, OTHER)
  t.equal(await daemon.metric('podmint_revocations_outdated'), 0)
})
