// `can-i --expect`, `--list` and `--since`, the text of a fix, and `podmint roles`.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import * as canI from '../../src/tools/iam/answers/run-can-i.ts'
import { listRoles } from '../../src/tools/operate/list-roles.ts'
import { asGcloud, asTerraform } from '../../src/tools/iam/answers/binding-text.ts'
import { APP, account, bind, resource, scratch } from '../offline/fixtures.ts'
import { serve } from '../support/http.ts'
import { runPodmint } from '../support/podmint.ts'
import { POD, accessTo, inputsOf } from './fixtures.ts'

const { folder, save } = scratch(t)
const TOPIC = 'projects/demo/topics/jobs'
const link = account(APP, bind('roles/iam.workloadIdentityUser', POD))
const direct = resource('projects/demo/secrets/db', bind('roles/secretmanager.secretAccessor', POD))
const topic = resource(TOPIC, bind('roles/pubsub.publisher', `serviceAccount:${APP}`))
const policy = save({ resources: [link, direct, topic] })
const MANIFESTS = `kind: ServiceAccount\nmetadata: {name: web, annotations: {iam.gke.io/gcp-service-account: ${APP}}}\n`
const inputs = inputsOf([], { policy: [policy], manifests: [save(MANIFESTS, 'web.yaml')], namespace: 'app' })
const expect = (text: string, junit?: string) => canI.expect(inputs, save(text, 'access.yaml'), junit)
const WEB = { account: { namespace: 'app', name: 'web' } }

await t.test("a linked account's direct grant is neither counted nor suggested", async (t) => {
  t.match((await canI.ask(inputs, WEB, 'secretmanager.versions.access', `${direct.name}/versions/1`)).json, {
    outcome: 'no',
    notes: [/grants it to app\/web itself, but its pods act as app@/],
    fix: { member: `serviceAccount:${APP}` },
  })
  t.match(
    (await canI.list(inputs, WEB)).text,
    /^acts as app@.*\nroles\/pubsub.publisher on projects\/demo\/topics\/jobs \(.*\)\n$/,
  )
})

await t.test('without its manifest, an account that could be linked is not taken for unlinked', async (t) => {
  const cannot = (permission: string) =>
    canI.expect(
      { ...inputs, manifests: [] },
      save(`- {as: app/web, cannot: ${permission}, on: ${TOPIC}}`, 'access.yaml'),
    )
  t.match(await cannot('pubsub.topics.publish'), {
    outcome: 'unknown',
    text: /if app\/web is linked to app@.*-f/,
  })
  t.has(await cannot('pubsub.topics.delete'), { outcome: 'yes' }, 'unless the link changes nothing')
})

await t.test('too many questions are refused before any source is read', async (t) => {
  const noSources = { ...inputs, policy: ['missing.json'] }
  for (const text of [
    '- {as: a/b, [unparsed\n'.repeat(100_001),
    `- {as: a/b, on: ${TOPIC}, can: &a [${Array(1001).fill('a.b.c').join()}]}\n${`- {as: a/b, on: ${TOPIC}, can: *a}\n`.repeat(99)}`,
  ])
    await t.rejects(canI.expect(noSources, save(text, 'many.yaml')), { message: /at most 100000 questions/ })
})

await t.test('an expectation passes only on a certain answer', async (t) => {
  const holds = `- {as: app/web, can: pubsub.topics.publish, cannot: [pubsub.topics.delete], on: ${TOPIC}}\n`
  const unknown = '- {as: app/web, cannot: secretmanager.secrets.get, on: "projects/other/secrets/<a&b>"}\n'
  const fails = `- {as: app/web, cannot: pubsub.topics.publish, on: ${TOPIC}}\n`
  t.has(await expect(holds), { outcome: 'yes', text: '2 passed, 0 failed, 0 cannot tell\n' })
  t.match(await expect(holds + unknown), {
    outcome: 'unknown',
    text: /^CANNOT TELL .*access.yaml:2: app\/web cannot/,
  })
  const junit = join(folder, 'junit.xml')
  t.match(await expect(holds + unknown + fails, junit), {
    outcome: 'no',
    text: /FAILED .*:3: .*\n.*grants pubsub.topics.publish/,
  })
  t.match(
    readFileSync(junit, 'utf8'),
    /tests="4" failures="1" errors="1".*&#60;a&#38;b&#62;"><error .*<failure /s,
  )
})

await t.test('a slip in an expectation is refused with its line', async (t) => {
  for (const [text, message] of [
    ['[]', /:1: it holds no expectation/],
    ['as: app/web', /:1: the document must be a list/],
    [`- {as: app/web, on: ${TOPIC}}`, /:1: .*needs "can" or "cannot"/],
    [`- as: app/web\n  canot: a.b.c\n  on: ${TOPIC}`, /:2: unknown key "canot"/],
    [
      `- can: a.b.c\n  as: app/wbe\n  on: ${TOPIC}`,
      /:2: .*app\/wbe is not in the manifests, which name app\/web/,
    ],
    ['- as: app/web\n  cannot: a.b.c\n  on: jobs', /:3: .*not a resource name/],
    [`- as: app/web\n  cannot: []\n  on: ${TOPIC}`, /:2: .*at least one/],
    [`- as: app/web\n  cannot: storage.*\n  on: ${TOPIC}`, /:2: .*without wildcards/],
  ] as const)
    await t.rejects(expect(text), { kind: 'invalid', message }, text)
})

await t.test('dropping the link loses all that the Google account has', async (t) => {
  const report = await canI.since(
    { ...inputs, policy: [{ inline: { resources: [topic] } }] },
    [policy],
    undefined,
  )
  t.match(report, {
    outcome: 'no',
    text: /^app\/web\n {2}loses roles\/pubsub.publisher on projects\/demo\/topics\/jobs/,
  })
  t.has(await canI.since(inputs, [policy], undefined), { outcome: 'yes', json: [] })
})

await t.test('"cannot tell" is exit 3, and manifests may come from stdin', async (t) => {
  const args = [
    'can-i',
    'pubsub.topics.pubish',
    TOPIC,
    '--as=app/web',
    '--policy',
    policy,
    '-f',
    '-',
    '-n',
    'app',
  ]
  t.match(await runPodmint(args, { input: MANIFESTS }), {
    status: 3,
    stdout: /^cannot tell\n.*did you mean.*may impersonate/s,
  })
})

await t.test("a fix keeps a user's text as text, and goes on a resource that takes a policy", async (t) => {
  const member = 'principal://a/subject/${x}%{y}"$(z)'
  t.match(
    asTerraform({ resource: TOPIC, role: 'roles/pubsub.publisher', member }),
    '= "principal://a/subject/$${x}%%{y}\\"$(z)"',
  )
  t.match(asGcloud({ resource: TOPIC, role: 'roles/pubsub.publisher', member }), `--member='${member}'`)
  t.match(
    asTerraform({ resource: 'projects/demo/instances/db', role: 'roles/cloudsql.client', member }),
    'google_project_iam_member',
  )
  t.match(
    asGcloud({ resource: 'projects/_/buckets/b', role: 'roles/storage.admin', member }),
    /storage buckets add-iam-policy-binding gs:\/\/b .* --condition=None$/,
  )
})

await t.test("podmint roles writes every page of Google's list as a source", async (t) => {
  const worker = {
    name: 'roles/dataflow.worker',
    title: 'Worker',
    stage: 'GA',
    includedPermissions: ['dataflow.jobs.get'],
  }
  const large = {
    name: 'roles/large',
    includedPermissions: Array.from({ length: 15_000 }, (_, at) => `service.resources.verb${at}`),
  }
  const pages: Record<string, object> = {
    '/v1/roles': { roles: [large, { name: 'roles/empty' }], nextPageToken: 'a+/=' },
    '/v1/roles a+/=': { roles: [worker] },
    '/v1/projects/demo/roles': {},
    '/v1/projects/endless/roles': { nextPageToken: 'again' },
    '/v1/projects/endless/roles again': { nextPageToken: 'again' },
  }
  const url = await serve(t, ({ url, headers }, response) => {
    const { pathname, searchParams } = new URL(url!, 'http://mock')
    const page = pages[`${pathname} ${searchParams.get('pageToken') ?? ''}`.trim()]
    if (headers.authorization === 'Bearer secret' && searchParams.get('view') === 'FULL')
      response.end(JSON.stringify(page))
    else response.writeHead(401).end(JSON.stringify({ error: { message: `bad ${headers.authorization}` } }))
  })
  const { status, stdout } = await runPodmint(
    ['roles', '--token-file=-', '--iam-url', url, '--parent=projects/demo'],
    { input: 'secret\n' },
  )
  t.same([status, stdout.split('\n').length], [0, 4])
  const bound = { resources: [resource('projects/demo', bind(worker.name, POD), bind('roles/empty', POD))] }
  const outcomes = async (...sources: unknown[]) => {
    const { ask } = await accessTo(...sources)
    return ['dataflow.jobs.get', 'pubsub.topics.get'].map(
      (permission) => ask(permission, 'projects/demo').outcome,
    )
  }
  t.same(await outcomes(bound), ['unknown', 'unknown'])
  t.same(await outcomes(bound, stdout), ['yes', 'no'])
  await t.rejects(listRoles(url, 'wrong'), { kind: 'denied', message: /answered 401: bad Bearer \[token\]$/ })
  await t.rejects(listRoles(url, 'secret', 'projects/endless'), { message: /did not end/ })
})
