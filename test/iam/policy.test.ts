import fc from 'fast-check'
import t from 'tap'
import { stringify } from 'yaml'
import type { Query } from '../../src/tools/iam/answers/access.ts'
import { loadAccess } from '../../src/tools/iam/answers/load.ts'
import { Failure } from '../../src/base/core/failure.ts'
import { parseProvider } from '../../src/base/google/provider.ts'
import { parseFullName } from '../../src/base/kube/names.ts'
import { compileCondition, compileOverClaims } from '../../src/tools/iam/model/cel/compile.ts'
import { membersOf, parseMember } from '../../src/tools/iam/model/members.ts'
import { KNOWN_PERMISSIONS } from '../../src/tools/iam/model/resource-types.ts'
import { BUILT_IN_ROLES } from '../../src/tools/iam/model/roles.ts'
import {
  APP,
  FIXED,
  FIXED_POOL,
  ORDINARY,
  SITE,
  WEB,
  account,
  audienceOf,
  bind,
  clusterNamed,
  newIssuer,
  resource,
  scratch,
} from '../offline/fixtures.ts'
import { faultOf } from './fixtures.ts'

// A zone with summer time, which no answer may depend on.
process.env.TZ = 'America/New_York'

const { save } = scratch(t)
const { trusted } = newIssuer()
const READER = 'roles/storage.objectViewer'
const BUCKET = 'projects/_/buckets/reports'
const OBJECT = `${BUCKET}/objects/2029/q1.csv`

type Asked = Partial<Query> & { site?: typeof SITE; as?: string; at?: string; provider?: string }

async function load(
  policy: unknown,
  { as = 'app/web', at = '2029-06-01T12:00:00Z', provider, site = SITE, ...rest }: Asked = {},
) {
  const access = await loadAccess({
    policy: [save(policy)],
    site,
    provider: provider === undefined ? undefined : parseProvider(provider),
  })
  const answer = access.canI({
    permission: 'storage.objects.get',
    resource: OBJECT,
    account: parseFullName(as),
    uid: undefined,
    googleAccount: undefined,
    time: Date.parse(at),
    ...rest,
  })
  return { answer, warnings: access.warnings }
}
const ask = async (policy: unknown, asked?: Asked) => (await load(policy, asked)).answer
const allows = async (policy: unknown, asked?: Asked) => (await ask(policy, asked)).allowed
const onBucket = (...bindings: object[]) => ({ resources: [resource(BUCKET, ...bindings)] })

const TWO_CLUSTERS = [
  {
    id: FIXED_POOL,
    providers: [
      { cluster: clusterNamed('local'), ownCluster: true },
      { cluster: clusterNamed('west'), ...trusted },
    ],
  },
]
const WEST = audienceOf(clusterNamed('west'))
const attributeMapping = {
  'google.subject': 'assertion.sub',
  'google.groups': "[assertion['kubernetes.io'].namespace]",
  'attribute.account': "assertion['kubernetes.io'].serviceaccount.name",
}
const KUBE = `//${ORDINARY}/providers/kube`
const POOLS = [...TWO_CLUSTERS, { id: 'on-prem', providers: [{ id: 'kube', ...trusted, attributeMapping }] }]

await t.test('each kind of principal allows its own and denies the rest', async (t) => {
  const linked = account(APP, bind('roles/iam.workloadIdentityUser', WEB))
  const kinds: [string, string, Asked, Asked, RegExp][] = [
    ['by name', WEB, {}, { as: 'shop/web' }, /wrong namespace: app, not shop/],
    ['by name', WEB, { provider: WEST }, { as: 'app/db' }, /wrong ServiceAccount: web, not db/],
    [
      'by UID',
      `principal://${FIXED}/kubernetes.serviceaccount.uid/u-1`,
      { uid: 'u-1' },
      { uid: 'u-2' },
      /by UID/,
    ],
    [
      'namespace',
      `principalSet://${FIXED}/namespace/app`,
      { as: 'app/db' },
      { as: 'app2/web' },
      /wrong namespace/,
    ],
    [
      'cluster',
      `principalSet://${FIXED}/kubernetes.cluster/${clusterNamed('local')}`,
      { as: 'any/one' },
      { provider: WEST },
      /wrong cluster/,
    ],
    ['older form', `serviceAccount:${FIXED_POOL}[app/web]`, {}, { as: 'shop/web' }, /wrong namespace/],
    ['Google account', `serviceAccount:${APP}`, { googleAccount: APP }, {}, /must impersonate/],
    [
      'subject',
      `principal://${ORDINARY}/subject/system:serviceaccount:app:web`,
      { provider: KUBE },
      { provider: KUBE, as: 'shop/web' },
      /wrong namespace/,
    ],
    [
      'attribute',
      `principalSet://${ORDINARY}/attribute.account/web`,
      { provider: KUBE },
      { provider: KUBE, as: 'app/db' },
      /mapping/,
    ],
    [
      'group',
      `principalSet://${ORDINARY}/group/app`,
      { provider: KUBE },
      { provider: KUBE, as: 'shop/web' },
      /mapping/,
    ],
    ['whole pool', `principalSet://${ORDINARY}/*`, { provider: KUBE, as: 'any/one' }, {}, /wrong pool/],
  ]
  for (const [kind, member, allowed, denied, why] of kinds) {
    const policy = { pools: POOLS, resources: [linked, resource(BUCKET, bind(READER, member))] }
    t.has(
      await ask(policy, allowed),
      { allowed: true, binding: { member, role: READER, resource: BUCKET } },
      `${kind} allows`,
    )
    t.match(await ask(policy, denied), { allowed: false, misses: [{ member, why }] }, `${kind} denies`)
  }
  t.match(await ask(onBucket(bind(READER, WEB.replace('1234567890', '99')))), {
    allowed: false,
    misses: [{ why: 'wrong project number' }],
  })
})

await t.test('members that stand for many accounts match as at Google', async (t) => {
  const linked = account(APP, bind('roles/iam.workloadIdentityUser', WEB))
  const both = async (member: string, ...more: object[]) => {
    const policy = { resources: [linked, resource(BUCKET, bind(READER, member)), ...more] }
    return [await allows(policy), await allows(policy, { googleAccount: APP })]
  }
  t.same(await both('allUsers'), [true, true])
  t.same(await both('allAuthenticatedUsers'), [false, true])
  t.same(
    await both('principalSet://cloudresourcemanager.googleapis.com/projects/1234567890/type/ServiceAccount'),
    [false, true],
  )
  t.same(await both('projectViewer:demo', resource('projects/demo', bind('roles/viewer', WEB))), [
    true,
    false,
  ])
  t.same(await both('projectEditor:demo', resource('projects/demo', bind('roles/viewer', WEB))), [
    false,
    false,
  ])
})

await t.test('can-i answers for the provider that is meant, or asks which', async (t) => {
  const policy = onBucket(bind(READER, `principalSet://${ORDINARY}/*`))
  t.ok(await allows({ pools: POOLS.slice(1), ...policy }), 'the only one')
  await t.rejects(ask({ pools: POOLS, ...policy }, { site: { ...SITE, clusterName: 'north' } }), {
    kind: 'invalid',
    message: /choose one with --provider/,
  })
  const closed = [
    {
      id: 'on-prem',
      providers: [
        { id: 'kube', ...trusted, attributeMapping, attributeCondition: "attribute.account == 'db'" },
      ],
    },
  ]
  t.match(await ask({ pools: closed, ...policy }), { allowed: false, notes: [/refuses the exchange/] })
})

await t.test('a linked account must be allowed to impersonate first', async (t) => {
  const granted = resource(BUCKET, bind(READER, `serviceAccount:${APP}`))
  t.match(await ask({ resources: [granted] }, { googleAccount: APP }), {
    allowed: false,
    permission: 'iam.serviceAccounts.getAccessToken',
    fix: {
      role: 'roles/iam.workloadIdentityUser',
      member: WEB,
      resource: `projects/demo/serviceAccounts/${APP}`,
    },
  })
  const project = resource('projects/demo', bind('roles/iam.serviceAccountTokenCreator', WEB))
  t.ok(await allows({ resources: [granted, project] }, { googleAccount: APP }))
  t.match(await ask({ resources: [granted, project] }, { googleAccount: `x${APP}` }), {
    allowed: false,
    notes: [/does not exist/],
  })
})

await t.test('a grant by name or namespace is said to reach the other clusters of the pool', async (t) => {
  const reach = async (member: string) =>
    (await ask({ pools: POOLS, ...onBucket(bind(READER, member)) }, { uid: 'u-1' })).alsoReaches
  for (const member of [
    WEB,
    `principalSet://${FIXED}/namespace/app`,
    `serviceAccount:${FIXED_POOL}[app/web]`,
  ])
    t.same(await reach(member), [clusterNamed('west')])
  t.same(await reach(`principal://${FIXED}/kubernetes.serviceaccount.uid/u-1`), [])
  t.same(await reach(`principalSet://${FIXED}/kubernetes.cluster/${clusterNamed('local')}`), [])
  t.match((await ask(onBucket(bind(READER, WEB)))).notes, [/any other cluster that joins the pool/])
})

const tree = (level: string, binding: object, tags: Record<string, object> = {}) => ({
  resources: [
    ['organizations/42'],
    ['folders/7', 'organizations/42'],
    ['projects/demo', 'folders/7'],
    ['projects/other', 'organizations/42'],
    [BUCKET, 'projects/demo'],
    [`${BUCKET}/managedFolders/2029/`],
    [`${BUCKET}/managedFolders/20`],
  ].map(([name, parent]) => ({
    name,
    parent,
    tags: tags[name!],
    policy: { bindings: name === level ? [binding].flat() : [] },
  })),
})

await t.test('access is inherited downwards, and only downwards', async (t) => {
  for (const level of [
    'organizations/42',
    'folders/7',
    'projects/demo',
    BUCKET,
    `${BUCKET}/managedFolders/2029/`,
  ])
    t.ok(await allows(tree(level, bind(READER, WEB))), level)
  for (const level of ['projects/other', `${BUCKET}/managedFolders/20`]) {
    t.match(
      await ask(tree(level, bind(READER, WEB))),
      { allowed: false, misses: [{ why: 'another resource' }] },
      level,
    )
  }
  t.notOk(await allows(tree(BUCKET, bind(READER, WEB)), { resource: 'projects/demo' }))
  t.notOk(await allows(tree(BUCKET, bind(READER, WEB)), { resource: `${BUCKET}-2` }))
  t.match(await ask(tree('projects/demo', bind(READER, WEB)), { resource: 'gs://unlisted/a' }), {
    allowed: false,
    notes: [/list it/],
  })
  const secrets = tree('folders/7', bind('roles/secretmanager.secretAccessor', WEB))
  for (const project of ['demo', '1234567890'])
    t.ok(
      await allows(secrets, {
        permission: 'secretmanager.versions.access',
        resource: `projects/${project}/secrets/db/versions/1`,
      }),
    )
})

await t.test('a time condition allows before its time and denies from then on', async (t) => {
  const policy = onBucket(bind(READER, WEB, "request.time < timestamp('2030-01-01T00:00:00Z')"))
  t.ok(await allows(policy, { at: '2029-12-31T23:59:59.999Z' }))
  t.match(await ask(policy, { at: '2030-01-01T00:00:00Z' }), {
    allowed: false,
    misses: [{ why: 'condition false' }],
  })
})

await t.test('a tag condition follows the nearest value of the tag', async (t) => {
  const tagged = (tags: Record<string, object>, expression = "resource.matchTag('42/env', 'prod')") =>
    allows(tree('organizations/42', bind(READER, WEB, expression), tags))
  t.ok(await tagged({ 'folders/7': { '42/env': 'prod' } }))
  t.notOk(await tagged({ 'folders/7': { '42/env': 'prod' }, [BUCKET]: { '42/env': 'test' } }))
  t.notOk(await tagged({}))
  const tags = { 'projects/demo': { '42/env': 'prod', 'tagKeys/1': 'tagValues/2' } }
  t.ok(
    await tagged(
      tags,
      "resource.hasTagKey('42/env') && resource.hasTagKeyId('tagKeys/1') && resource.matchTagId('tagKeys/1', 'tagValues/2')",
    ),
  )
  t.notOk(
    await tagged(
      tags,
      "resource.hasTagKey('42/team') || resource.hasTagKeyId('tagKeys/2') || resource.matchTagId('tagKeys/1', 'tagValues/3')",
    ),
  )
})

await t.test('conditions see the requested resource, and only true grants', async (t) => {
  const TOPIC = { permission: 'pubsub.topics.publish', resource: 'projects/demo/topics/jobs' }
  const SECRET = { permission: 'secretmanager.secrets.get', resource: 'projects/demo/secrets/db' }
  const bound = (expression?: string) =>
    [READER, 'roles/pubsub.publisher', 'roles/secretmanager.viewer'].map((role) =>
      bind(role, WEB, expression),
    )
  const cases: [string, boolean, Asked?][] = [
    [`resource.name.startsWith('${BUCKET}/objects/2029/')`, true],
    ["resource.name.endsWith('.pdf')", false],
    [
      "resource.type == 'storage.googleapis.com/Object' && resource.service == 'storage.googleapis.com'",
      true,
    ],
    ["resource.type == 'storage.googleapis.com/Object'", false, { permission: 'storage.objects.list' }],
    [
      "resource.name.extract('/objects/{year}/') == '2029' && resource.name.extract('2029/{rest}') == 'q1.csv'",
      true,
    ],
    ["resource.name.extract('/nope/{x}/') == '' && resource.name.extract('2029/{x}/') == ''", true],
    ["resource.name == 'projects/1234567890/secrets/db'", true, SECRET],
    ["resource.name.startsWith('projects/demo/')", false, SECRET],
    ["resource.name.startsWith('projects/')", false, TOPIC],
    ["!resource.name.startsWith('x')", false, TOPIC],
    ["resource.name != 'x'", false, TOPIC],
    ["resource.name == 'x' || request.time > date('2020-01-01')", true, TOPIC],
    ["request.time < date('2029-06-01') + duration('43201s')", true],
    ["request.time.getHours('Europe/Berlin') in [14] && request.time.getDayOfWeek('-11:00') == 5", true],
    [
      "request.time.getDate('UTC') == 1 && request.time.getDayOfWeek('UTC') == 5",
      true,
      { at: '2029-06-01T00:30:00Z' },
    ],
    [
      'request.time.getHours() == 2 && request.time.getDayOfYear() == 68',
      true,
      { at: '2030-03-10T02:30:00Z' },
    ],
    ["!api.getAttribute('iam.googleapis.com/modifiedGrantsByRole', []).hasOnly(['roles/viewer'])", false],
    ["request.host != 'x'", false],
  ]
  for (const [expression, expected, asked] of cases)
    t.equal(await allows(tree('projects/demo', bound(expression)), asked), expected, expression)
  const failing = bind('roles/pubsub.publisher', WEB, "resource.name != ''")
  t.match((await ask(tree('projects/demo', failing), TOPIC)).misses, [
    { why: 'resource.name is not available' },
  ])
  t.ok(
    await allows({ resources: [resource('projects/demo', failing, ...bound())] }, TOPIC),
    'other bindings still count',
  )
})

await t.test('built-in roles hold what they hold at Google', async (t) => {
  const cases = `
    owner storage.buckets.delete !storage.objects.get !iam.serviceAccounts.getAccessToken secretmanager.versions.access
    editor pubsub.topics.publish !pubsub.topics.setIamPolicy !secretmanager.versions.access
    viewer artifactregistry.repositories.downloadArtifacts !pubsub.topics.publish
    storage.objectCreator storage.objects.create !storage.objects.get
    storage.objectAdmin storage.objects.delete !storage.buckets.get
    pubsub.subscriber pubsub.subscriptions.consume !pubsub.subscriptions.get
    secretmanager.viewer secretmanager.versions.get !secretmanager.versions.access
    bigquery.dataViewer bigquery.tables.getData !bigquery.jobs.create
    logging.logWriter logging.logEntries.create !logging.logEntries.list
    artifactregistry.reader artifactregistry.repositories.downloadArtifacts !artifactregistry.repositories.uploadArtifacts`
  for (const [role, ...words] of cases
    .trim()
    .split('\n')
    .map((line) => line.trim().split(' '))) {
    const { permissions } = BUILT_IN_ROLES.get(`roles/${role}`)!
    t.same(
      words.filter((word) => permissions.has(word.replace('!', '')) === word.startsWith('!')),
      [],
      role,
    )
  }
  const strays = [...BUILT_IN_ROLES.values()]
    .flatMap(({ permissions }) => [...permissions])
    .filter((permission) => !KNOWN_PERMISSIONS.has(permission))
  t.same(strays, [], 'and the table names only known permissions')
})

await t.test('custom roles are read as a list of permissions or as gcloud describes them', async (t) => {
  const name = 'projects/demo/roles/reader'
  const described = {
    description: 'Reads',
    etag: 'BwX=',
    includedPermissions: ['storage.objects.get'],
    name,
    stage: 'GA',
    title: 'Reader',
  }
  const policy = onBucket(bind(name, WEB))
  for (const roles of [{ [name]: ['storage.objects.get'] }, { [name]: described }, [described]])
    t.ok(await allows({ roles, ...policy }))
  t.ok(await allows(`${stringify(policy)}---\n${stringify(described)}`), 'also as a document of its own')
  t.match(await ask({ roles: [described], ...policy }, { permission: 'storage.objects.list' }), {
    allowed: false,
    misses: [{ why: 'the role lacks' }],
  })
  for (const off of [{ stage: 'DISABLED' }, { deleted: true }])
    t.notOk(await allows({ roles: [{ ...described, ...off }], ...policy }))
})

await t.test(
  'a role that podmint lacks is named exactly when it could have changed the answer',
  async (t) => {
    const named = async (binding: object, asked?: Asked) => (await ask(onBucket(binding), asked)).unknownRoles
    t.same(await named(bind('roles/dataflow.worker', WEB)), ['roles/dataflow.worker'])
    t.same(await named(bind('roles/dataflow.worker', 'user:a@example.com')), [])
    t.same(await named(bind('roles/dataflow.worker', WEB, 'false')), [])
    t.same(await named(bind('roles/storage.admin', WEB), { permission: 'compute.instances.get' }), [
      'roles/storage.admin',
    ])
    t.same(await named(bind('roles/storage.admin', WEB)), [])
    t.same(await named(bind('roles/pubsub.publisher', WEB), { permission: 'compute.instances.get' }), [])
    t.has(await ask(onBucket(bind('roles/dataflow.worker', WEB), bind(READER, WEB))), { allowed: true })
  },
)

await t.test('an unedited export loads, and its strangers do not match', async (t) => {
  const strangers = [
    'user:Jane.Doe+ops@example.com',
    'group:ops@example.com',
    'domain:example.com',
    'projectOwner:demo',
    'serviceAccount:1234567890-compute@developer.gserviceaccount.com',
    'serviceAccount:service-1234567890@gcp-sa-pubsub.iam.gserviceaccount.com',
    'serviceAccount:demo@appspot.gserviceaccount.com',
    'serviceAccount:cloud-logs@google.com',
    'serviceAccount:other.svc.id.goog[app/web]',
    `deleted:serviceAccount:${APP}?uid=123456789012345678901`,
    `deleted:${WEB}`,
    'principal://iam.googleapis.com/locations/global/workforcePools/staff/subject/jane',
    'principalSet://iam.googleapis.com/projects/7/locations/global/workloadIdentityPools/github/attribute.repository/acme/app',
    'principal://iam.googleapis.com/projects/7/locations/global/workloadIdentityPools/github/subject/repo:acme/app:ref:refs/heads/main',
    `principalSet://${FIXED}/kubernetes.cluster/${clusterNamed('west')}`,
  ]
  const exported = {
    auditConfigs: [{ service: 'allServices', auditLogConfigs: [{ logType: 'DATA_READ' }] }],
    bindings: [
      bind(READER, strangers),
      bind('roles/pubsub.publisher_withcond_58e135cabb940ad9346c', strangers),
      bind('roles/pubsub.publisher', WEB),
    ],
    etag: 'BwYAAAAAAAA=',
    version: 1,
  }
  t.has(
    await ask({
      resources: [
        { name: BUCKET, policy: exported },
        { name: 'projects/demo', policy: { etag: 'ACAB' } },
      ],
    }),
    { allowed: false },
  )
  const alone = await load(stringify(exported), {
    permission: 'pubsub.topics.publish',
    resource: 'projects/demo/topics/jobs',
  })
  t.match(alone, { answer: { allowed: true }, warnings: [/taken as that of projects.demo/] })
  t.ok(await allows({ kind: 'storage#policy', resourceId: BUCKET, bindings: [bind(READER, WEB)] }))
})

await t.test('a file as people save it reads like a clean one', async (t) => {
  const text = stringify(onBucket(bind(READER, WEB, "request.time < date('2030-01-01')")))
  for (const saved of [
    `\ufeff${text}`,
    text.replaceAll('\n', '\r\n'),
    `---\n# note\n---\n${text}---\n`,
    `roles:\npools:\n${text}`,
  ])
    t.ok(await allows(saved))
})

await t.test('a fault is refused with its file and line', async (t) => {
  const binding = (lines: string) =>
    `resources:\n- name: projects/demo\n  policy:\n    bindings:\n    - role: roles/pubsub.admin\n      members: ["domain:example.com"]\n${lines}`
  const condition = (expression: string) =>
    binding(`      condition:\n        expression: ${JSON.stringify(expression)}\n`)
  const member = (text: string) =>
    binding(`    - role: roles/viewer\n      members:\n      - allUsers\n      - ${JSON.stringify(text)}\n`)
  const provider = (lines: string) => `pools:\n- id: on-prem\n  providers:\n  - id: kube\n${lines}`
  const MAPPED = '    attributeMapping: {google.subject: assertion.sub}\n'
  const cases: [string, number, string][] = [
    ['resource: []', 1, 'unknown key "resource"; the keys here are resources, roles, pools'],
    ['- a', 1, 'expected a map'],
    ['# nothing', 1, 'empty'],
    ['resources: [', 1, 'end with a ]'],
    ['resources: []\nresources: []', 2, 'unique'],
    [binding('      conditon: {expression: "false"}'), 7, 'unknown key "conditon"'],
    [binding('      condition:\n      expression: "false"'), 8, 'unknown key "expression"'],
    [binding('      condition:'), 7, '"condition": expected a map'],
    [binding('      condition: {title: a}'), 7, '"expression": this key is required'],
    [binding('    condition: {expression: "false"}'), 7, 'unknown key "condition"'],
    [binding('      condition: {expression: "true"}\n    version: 1'), 7, 'needs version 3'],
    [binding('    version: 2'), 7, 'expected 0, 1 or 3'],
    [
      binding('    - {role: roles/owner, members: [], condition: {expression: "true"}}'),
      7,
      'no condition on roles/owner',
    ],
    [binding('    - {role: storage.admin, members: []}'), 7, 'expected roles/NAME'],
    [binding('    - {role: roles/viewer, members: allUsers}'), 7, 'expected a list'],
    [binding("      condition:\n        expression: ! resource.hasTagKey('42/env')"), 8, 'in quotes'],
    [condition(''), 8, 'malformed expression'],
    [condition('request.time <'), 8, 'malformed expression'],
    [condition('request.tiem < date("2030-01-01")'), 8, 'unknown name request.tiem'],
    [condition('true || resource.matchtag("a/b", "c")'), 8, 'unknown function'],
    [condition('resource.matchTag("a/b")'), 8, 'does not apply to string'],
    [condition('request.time != "2030-01-01"'), 8, 'does not apply to timestamp and string'],
    [condition('!(request.time.getHours() in ["9"])'), 8, 'expected int'],
    [condition('!resource.matchTag("env", "prod")'), 8, 'ORGANIZATION_OR_PROJECT/KEY'],
    [condition('!resource.matchTagId("tagKeys/1", "prod")'), 8, 'tagValues/NUMBER'],
    [condition('resource.name'), 8, 'expected bool'],
    [condition('request.time < timestamp("2030-02-31T00:00:00Z")'), 8, 'expected a time'],
    [condition('request.time < date("31.1.2030")'), 8, 'expected a date'],
    [condition('request.time.getHours("Europe/Berlim") < 9'), 8, 'Berlim'],
    [condition('resource.name.extract("a/") != "x"'), 8, 'template'],
    [condition(`${'('.repeat(4000)}true${')'.repeat(4000)}`), 8, 'malformed expression'],
    [member('app/web'), 10, 'malformed member'],
    [member('(unresolved member)'), 10, 'malformed member'],
    [member('allusers'), 10, 'malformed member'],
    [member(`${WEB} `), 10, 'malformed member'],
    [member(WEB.replace('principal', 'principalSet')), 10, 'starts with principal://'],
    [member(WEB.replace('1234567890', 'demo')), 10, "project's number"],
    [member(WEB.replace('/sa/web', '')), 10, 'subject/ns/NAMESPACE/sa/NAME'],
    [member(WEB.replace('.goog/', '.google/')), 10, '.svc.id.goog'],
    [member(`principalSet://${ORDINARY}/namespace/app`), 10, 'attribute.NAME/VALUE'],
    [member('serviceAccount:demo.svc.id.goog[app]'), 10, 'NAMESPACE/NAME'],
    [member('serviceAccount:app@demo.iam.gserviceacount.com'), 10, 'gserviceaccount.com'],
    ['roles:\n  roles/mine: [storage.*]', 2, 'without wildcards'],
    ['roles:\n  mine: []', 2, 'expected roles/NAME'],
    ['roles:\n- includedPermissions: []', 2, 'required'],
    ['resources:\n- name: reports', 2, 'not a resource name'],
    ['resources:\n- name: projects/demo\n- name: projects/1234567890', 3, 'listed twice'],
    ['resources:\n- name: projects/demo\n  parent: folders/9', 3, 'not listed'],
    ['resources:\n- name: projects/demo\n  number: 5', 3, 'disagrees'],
    ['resources:\n- name: projects/a/topics/t\n  parent: projects/demo', 3, 'cannot lie in'],
    [
      'resources:\n- {name: folders/1, parent: folders/2}\n- {name: folders/2, parent: folders/1}',
      2,
      'circle',
    ],
    ['resources:\n- name: projects/demo\n  tags: {env: prod}', 3, 'tag key'],
    ['resources:\n- name: projects/demo\n  tags: {42/tier: 1.10}', 3, 'in quotes'],
    ['pools:\n- id: k8s', 2, '4 to 32'],
    [provider(MAPPED), 4, 'needs an issuerUri'],
    [provider(`${MAPPED}    issuerUri: http://issuer.test`), 6, 'needs https://'],
    [provider(`${MAPPED}    issuerUri: https://issuer.test\n    jwksFile: missing.json`), 7, 'no such file'],
    [
      provider(`${MAPPED}    issuerUri: https://issuer.test\n    jwks: {keys: [{kty: EC, kid: a, d: x}]}`),
      7,
      'private key',
    ],
    [
      provider(
        `${MAPPED}    issuerUri: https://issuer.test\n    jwks: {keys: [{kty: EC, kid: a, crv: P-256}]}`,
      ),
      7,
      'not a valid public key',
    ],
    [provider(`${MAPPED}    ownCluster: true\n    attributeConditon: "false"`), 7, 'unknown key'],
    [
      provider(`${MAPPED}    ownCluster: true\n    attributeCondition: asertion.sub != ""`),
      7,
      'unknown name asertion.sub',
    ],
    [provider(`${MAPPED}    ownCluster: true\n    attributeCondition: ""`), 7, 'attributeCondition'],
    [
      provider('    ownCluster: true\n    attributeMapping: {attribute.a: assertion.sub}'),
      6,
      'needs google.subject',
    ],
  ]
  for (const [text, line, message] of cases) {
    const failure = await load(text).then(
      () => undefined,
      (error: Failure) => error,
    )
    t.match(
      { kind: failure?.kind, message: failure?.message },
      { kind: 'invalid', message: `policy.yaml:${line}: ` },
      text.slice(-70),
    )
    t.match(failure?.message, message)
  }
})

await t.test('no slip of one character in a key loads, and none anywhere crashes', async (t) => {
  const text = stringify(
    { pools: POOLS, ...onBucket(bind(READER, WEB, "request.time < date('2020-01-01')")) },
    { lineWidth: 0 },
  )
  const keys = [
    ...text.matchAll(/(?<=^[ -]*)(?:resources|policy|bindings|role|members|condition|expression)(?=:)/gm),
  ]
  const inKey = (at: number) => keys.some(({ index, 0: key }) => at >= index && at < index + key.length)
  const slips = fc.tuple(fc.nat(text.length - 1), fc.constantFrom('', 'X', ' ', '\n', ':', '"', '[', '*'))
  const property = fc.asyncProperty(slips, async ([at, put]) =>
    load(text.slice(0, at) + put + text.slice(at + 1)).then(
      () => !inKey(at),
      (error) => error instanceof Failure && error.kind === 'invalid',
    ),
  )
  await t.resolves(fc.assert(property, { seed: 2, numRuns: 300 }))
})

await t.test('two workloads share only the members that select both', async (t) => {
  const label = fc.stringMatching(/^(sa|ns|[ab](-?[ab]){0,2})$/)
  const workload = fc.record({ namespace: label, name: label, uid: label, cluster: label.map(clusterNamed) })
  const pool = { id: FIXED_POOL, projectNumber: SITE.projectNumber }
  const property = fc.property(workload, workload, (one, other) => {
    const theirs = membersOf({ kind: 'cluster', pool, ...other })
    const sameNamespace = one.namespace === other.namespace
    const expected = {
      name: sameNamespace && one.name === other.name,
      namespace: sameNamespace,
      uid: one.uid === other.uid,
      cluster: one.cluster === other.cluster,
    } as Record<string, boolean>
    return membersOf({ kind: 'cluster', pool, ...one }).every(
      (text) => theirs.includes(text) === (expected[parseMember(text).kind] ?? true),
    )
  })
  t.doesNotThrow(() => fc.assert(property, { seed: 3, numRuns: 500 }))
})

await t.test('the time getters agree with the calendar of each zone', async (t) => {
  const zones = fc.constantFrom(
    'UTC',
    'Europe/Berlin',
    'Asia/Kathmandu',
    'America/St_Johns',
    'Pacific/Kiritimati',
  )
  const property = fc.property(fc.integer({ min: 1e9, max: 3e9 }), zones, (seconds, timeZone) => {
    const time = seconds * 1000
    const [year, month, day, hour, minute] = new Date(time)
      .toLocaleString('sv-SE', { timeZone })
      .split(/\D/)
      .map(Number)
    const expected = { FullYear: year, Month: month! - 1, Date: day, Hours: hour, Minutes: minute }
    const expression = Object.entries(expected).map(
      ([part, value]) => `request.time.get${part}('${timeZone}') == ${value}`,
    )
    return (
      compileCondition(expression.join(' && ')).test({ time, attributes: undefined, tags: new Map() }) ===
      true
    )
  })
  t.doesNotThrow(() => fc.assert(property, { seed: 4, numRuns: 100 }))
})

await t.test('a typo that would be true in plain CEL is refused, also inside a macro', async (t) => {
  for (const [expression, fault] of [
    ["['2030'].exists(year, request.time != year)", /does not apply to timestamp and string/],
    ["[1].all(n, n > 0) != 'false'", /does not apply to bool and string/],
    ["['a'].map(x, x)", /expected bool/],
    ["['a'].filter(x, x) == []", /expected bool/],
    ["['a'].all(x, y == '')", /unknown name y/],
    ["['a'].all(x, true) && x == ''", /unknown name x/],
    ["['a'].exists(resource, resource.name != '')", /unknown name resource.name/],
    ["!(request.time.getHours() in {'9': true})", /in does not apply/],
    ["!(request.time.getHours() in [9, '10'])", /expected int/],
    ["(true ? 1 : '1') != 2", /expected int/],
    ["['a'][0] != 1", /does not apply to string and int/],
    ["resource.name[0] != 'x'", /expected list or map/],
    ['!has(resource.nmae)', /unknown name resource/],
    ['resource.name != null', /does not apply to string and null/],
  ] as const)
    t.match(
      faultOf(() => compileCondition(expression)),
      fault,
      expression,
    )
})

await t.test('an expression that could run for long is refused on load, and real ones are not', async (t) => {
  const nested = 'abcdefghi'
    .split('')
    .reduce((inner, name) => `[0,1,2,3,4,5,6,7,8,9].all(${name},${inner})`, 'true')
  const doubled = `['ab']${'.map(a, a + a)'.repeat(40)} == []`
  for (const expression of [nested, doubled])
    t.match(
      faultOf(() => compileCondition(expression)),
      /200,000 steps/,
    )
  const overClaims = (text: string) => faultOf(() => compileOverClaims(text, ['assertion'], ['dyn']))
  t.match(overClaims(`'a'${".replace('a', 'aaaaaaaaaa')".repeat(12)}`), /200,000 steps/)
  t.match(
    overClaims('abcd'.split('').reduce((inner, name) => `assertion.aud.all(${name},${inner})`, 'true')),
    /200,000 steps/,
  )

  const prefixes = JSON.stringify(
    Array.from({ length: 150 }, (_, at) => `projects/_/buckets/reports/objects/team-${at}/`),
  )
  t.equal(
    faultOf(() => compileCondition(`${prefixes}.exists(p, resource.name.startsWith(p))`)),
    undefined,
  )
  t.equal(overClaims('assertion.groups.exists(g, assertion.aud.exists(a, a == g))'), undefined)
  t.equal(
    overClaims("assertion.sub.replace('system:serviceaccount:', '').replace(':', '/').split('/')[0]"),
    undefined,
  )
  t.equal(
    overClaims("has(assertion['kubernetes.io'].pod) ? assertion['kubernetes.io'].pod.name : 'none'"),
    undefined,
  )
})
