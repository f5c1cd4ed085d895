// What decides beside a plain binding: the type of resource, denials, Google's own bindings, links and what is not known.
import t from 'tap'
import { stringify } from 'yaml'
import { formatAnswer } from '../../src/tools/iam/answers/answer-text.ts'
import * as canI from '../../src/tools/iam/answers/run-can-i.ts'
import { startDevServer } from '../../src/tools/index.ts'
import { APP, SITE, WEB, account, bind, resource, scratch } from '../offline/fixtures.ts'
import { TOKEN_PATH, get } from '../support/http.ts'
import { until } from '../support/wait.ts'
import {
  APP_WEB,
  After,
  POD,
  PUBLISH,
  accessTo,
  binding,
  inputsOf,
  member,
  planOf,
  planned,
} from './fixtures.ts'

const BUCKET = 'projects/_/buckets/reports'
const READ = ['storage.objects.get', 'gs://reports/a'] as const
const [READER, PUBLISHER] = ['roles/storage.objectViewer', 'roles/pubsub.publisher']
const AS_APP = `serviceAccount:${APP}`
const link = account(APP, bind('roles/iam.workloadIdentityUser', POD))
const DENY_PUBLISHING = {
  deniedPrincipals: ['principalSet://goog/public:all'],
  deniedPermissions: ['pubsub.googleapis.com/topics.publish'],
}
const LINKED = { ...APP_WEB, googleAccount: APP }

const file = (...resources: object[]) => ({ resources })
const bucket = (...bindings: object[]) => ({ ...resource(BUCKET, ...bindings), parent: 'projects/demo' })
const onProject = (...bindings: object[]) => resource('projects/demo', ...bindings)
const newBucket = (values = {}, options = {}) =>
  planned(
    'google_storage_bucket.b',
    { name: 'reports', project: 'demo', uniform_bucket_level_access: true, ...values },
    options,
  )
const ask = (sources: unknown[], [permission, name]: readonly string[], who = APP_WEB, more = {}) =>
  canI.ask(inputsOf(sources, more), who, permission!, name!)
const outcome = async (...asked: Parameters<typeof ask>) => (await ask(...asked)).outcome

await t.test(
  'a question is moved to the resource that Google judges, or answered for all inside',
  async (t) => {
    const under = (path: string) => `resource.name.startsWith('${BUCKET}/objects/${path}')`
    const onBucket = (expression?: string) => bucket(bind('roles/storage.objectAdmin', POD, expression))
    const secret = (expression: string) =>
      onProject(bind('roles/secretmanager.secretAccessor', POD, expression))
    const ACCESS = 'secretmanager.versions.access projects/demo/secrets/db'
    const zone = resource('projects/demo/managedZones/z', bind('roles/dns.admin', POD))
    const dataset = resource('projects/demo/datasets/d', bind('roles/bigquery.user', POD))
    for (const [granted, question, expected] of [
      [onBucket(under('')), 'storage.objects.delete gs://reports', 'yes'],
      [onBucket(under('tmp/')), 'storage.objects.delete gs://reports', 'unknown'],
      [onBucket("resource.name.endsWith('*')"), 'storage.objects.delete gs://reports', 'unknown'],
      [
        onBucket("resource.name.startsWith('projects/_/buckets/other/')"),
        'storage.objects.delete gs://reports',
        'no',
      ],
      [onBucket(under('')), 'storage.objects.list gs://reports/tmp/', 'no'],
      [onBucket(), 'storage.objects.list gs://reports/tmp/', 'yes'],
      [onBucket(), 'storage.objects.get projects/demo', 'unknown'],
      [onBucket(), 'pubsub.topics.publish projects/demo', 'no'],
      [bucket(bind('roles/storage.admin', POD)), 'storage.buckets.create gs://reports', 'no'],
      [secret("resource.name.startsWith('projects/1234567890/secrets/d')"), ACCESS, 'yes'],
      [secret("resource.name == 'projects/1234567890/secrets/db'"), ACCESS, 'no'],
      [dataset, 'bigquery.jobs.create projects/demo/datasets/d', 'no'],
      [zone, 'dns.resourceRecordSets.create projects/demo/managedZones/z/rrsets/a.example.com./TXT', 'yes'],
      [zone, 'dns.managedZones.list projects/demo/managedZones/z', 'no'],
      [
        onProject(bind('roles/compute.storageAdmin', POD)),
        'compute.snapshots.get projects/demo/global/snapshots/s',
        'yes',
      ],
    ] as const)
      t.equal(await outcome([file(granted)], question.split(' ')), expected, `${question}: ${expected}`)

    for (const question of [
      'storage.objects.get projects/demo/topics/jobs',
      'pubsub.topics.publish projects/demo/topic/jobs',
    ])
      await t.rejects(
        ask([file()], question.split(' ')),
        { kind: 'invalid', message: /is judged on projects/ },
        question,
      )
    const roles = { 'roles/mine': ['storage.hmacKeys.create', 'storage.buckets.getIpFilter'] }
    const custom = [{ roles, ...file(bucket(bind('roles/mine', POD))) }]
    t.same(
      [
        await outcome(custom, ['storage.hmacKeys.create', BUCKET]),
        await outcome(custom, ['storage.buckets.getIpFilter', BUCKET]),
      ],
      ['unknown', 'yes'],
      'a permission that is not built in may be judged above its binding',
    )
  },
)

await t.test(
  'Google refuses a federated principal some buckets and services, whatever is granted',
  async (t) => {
    const granted = file(
      link,
      onProject(
        ...[READER, 'roles/run.developer', 'roles/cloudprofiler.agent'].map((role) =>
          bind(role, [POD, AS_APP]),
        ),
      ),
    )
    const both = async (source: unknown, question: readonly string[] = READ) => [
      await outcome([granted, source], question, APP_WEB, { manifests: [] }),
      await outcome([granted, source], question, LINKED),
    ]
    const direct = async (source: unknown, question: readonly string[] = READ) =>
      (await accessTo(granted, source)).ask(question[0]!, question[1]!)
    const exported = JSON.stringify({
      name: '//storage.googleapis.com/reports',
      ancestors: ['projects/1234567890'],
      resource: { data: {} },
    })
    const connector = {
      apiVersion: 'storage.cnrm.cloud.google.com/v1beta1',
      kind: 'StorageBucket',
      metadata: { name: 'reports', annotations: { 'cnrm.cloud.google.com/project-id': 'demo' } },
      spec: { uniformBucketLevelAccess: false },
    }
    const withAcls = planOf(newBucket({ uniform_bucket_level_access: false }))
    for (const source of [withAcls, exported, connector, file({ ...bucket(), uniformAccess: false })]) {
      t.match(await direct(source), {
        outcome: 'no',
        denials: [{ certain: true, why: /uniform/ }],
        fix: undefined,
      })
      t.equal((await both(source))[1], 'yes', 'but not a Google account')
    }
    t.equal((await direct({ ...connector, spec: {} })).outcome, 'unknown', 'left as Google has it')
    t.equal((await direct({ ...connector, spec: { bucketPolicyOnly: true } })).outcome, 'yes')
    t.equal(
      (await direct(planOf(newBucket({ uniform_bucket_level_access: new After() })))).outcome,
      'unknown',
    )
    t.equal(
      (await accessTo(granted, planOf(newBucket()), exported)).ask(...READ).outcome,
      'yes',
      'a plan outranks an export',
    )
    t.equal(
      (await direct(withAcls, [READ[0], 'projects/demo'])).outcome,
      'unknown',
      'one such bucket in the project',
    )
    for (const [question, expected] of [
      ['run.routes.invoke projects/demo/locations/eu/services/s', 'no'],
      ['run.services.get projects/demo/locations/eu/services/s', 'unknown'],
      ['cloudprofiler.profiles.create projects/demo', 'no'],
    ] as const)
      t.same(
        [(await direct(file(), question.split(' '))).outcome, (await both(file(), question.split(' ')))[1]],
        [expected, 'yes'],
        question,
      )
  },
)

await t.test("a project's basic roles reach its buckets and datasets", async (t) => {
  const editor = file(link, onProject(bind('roles/editor', AS_APP)))
  const TABLE = ['bigquery.tables.updateData', 'projects/demo/datasets/d/tables/t']
  const dataset = (access: unknown) => {
    const made = planned('google_bigquery_dataset.d', { dataset_id: 'd', project: 'demo', access })
    if (access instanceof After) delete made.config.expressions.access
    return planOf(made)
  }
  const kept = planOf(newBucket({}, { actions: ['no-op'] }))
  const emptied = planned('google_storage_bucket_iam_policy.p', { bucket: 'reports', policy_data: '{}' })
  const acl = planned('google_storage_bucket_acl.a', { bucket: 'reports' })
  const entry = planned('google_bigquery_dataset_access.a', {
    dataset_id: 'd',
    role: 'WRITER',
    user_by_email: APP,
  })
  for (const [sources, question, expected] of [
    [[planOf(newBucket())], READ, 'yes'],
    [[planOf(newBucket({ uniform_bucket_level_access: false }))], READ, 'unknown'],
    [[planOf(newBucket(), emptied)], READ, 'no'],
    [[kept], READ, 'unknown'],
    [[kept, { resourceId: BUCKET, etag: 'CAE=' }], READ, 'no'],
    [[file(bucket()), planOf(acl)], READ, 'unknown'],
    [[dataset(new After())], TABLE, 'yes'],
    [[dataset([{ role: 'READER', special_group: 'projectWriters' }])], TABLE, 'no'],
    [[dataset([{ role: 'WRITER', user_by_email: APP }])], TABLE, 'yes'],
    [[planOf(entry)], TABLE, 'yes'],
  ] as const)
    t.equal(await outcome([editor, ...sources], question, LINKED), expected)
})

await t.test('a deny policy is evaluated, from each source that can hold one', async (t) => {
  const granted = file(
    link,
    { ...onProject(bind(PUBLISHER, [POD, AS_APP])), tags: { '42/env': 'prod' } },
    { name: 'projects/other' },
  )
  const EVERYONE = 'principalSet://goog/public:all'
  const ACCOUNT = `principal://iam.googleapis.com/projects/-/serviceAccounts/${APP}`
  const point = (project: string) => `cloudresourcemanager.googleapis.com%2Fprojects%2F${project}`
  const forms = (rule: object, project = '1234567890') => {
    const denyRule = {
      deniedPrincipals: [EVERYONE],
      deniedPermissions: ['pubsub.googleapis.com/topics.publish'],
      ...rule,
    }
    const [name, rules] = [`policies/${point(project)}/denypolicies/d`, [{ denyRule }]]
    const snake = Object.entries(denyRule).map(([key, value]) => [
      key.replace(/[A-Z]/, '_$&').toLowerCase(),
      [value].flat(),
    ])
    return [
      { name, kind: 'DenyPolicy', etag: 'MTc=', rules },
      { denyPolicies: [{ name, rules }] },
      JSON.stringify({ name: `//iam.googleapis.com/${name}`, resource: { data: { rules } } }),
      planOf(
        planned('google_iam_deny_policy.d', {
          name: 'd',
          parent: point(project),
          rules: [{ deny_rule: [Object.fromEntries(snake)] }],
        }),
      ),
      {
        apiVersion: 'iam.cnrm.cloud.google.com/v1alpha1',
        kind: 'IAMDenyPolicy',
        metadata: { name: 'd' },
        spec: { projectRef: { external: project }, rules },
      },
    ]
  }
  const when = (value: string) => ({
    denialCondition: { expression: `resource.matchTag('42/env', '${value}')` },
  })
  for (const [sources, expected] of [
    [forms({}), 'no no'],
    [forms({}, 'other'), 'yes yes'],
    [forms({ deniedPermissions: ['pubsub.googleapis.com/*.*'] }), 'no no'],
    [
      forms({ deniedPermissions: ['pubsub.googleapis.com/*.delete', 'storage.googleapis.com/*.*'] }),
      'yes yes',
    ],
    [forms({ exceptionPermissions: ['pubsub.googleapis.com/topics.*'] }), 'yes yes'],
    [forms({ deniedPrincipals: [WEB] }), 'no yes'],
    [forms({ exceptionPrincipals: [ACCOUNT] }), 'no yes'],
    [forms({ exceptionPrincipals: ['principalSet://goog/group/ops@example.com'] }), 'no unknown'],
    [forms(when('prod')), 'no no'],
    [forms(when('test')), 'yes yes'],
    [forms({ deniedPermissions: ['iam.googleapis.com/serviceAccounts.getAccessToken'] }), 'yes no'],
    [
      [
        planOf(
          planned('google_iam_deny_policy.d', { parent: point('demo'), rules: new After('local.rules') }),
        ),
      ],
      'unknown unknown',
    ],
    [[planOf(planned('google_iam_principal_access_boundary_policy.b', {}))], 'unknown unknown'],
  ] as const) {
    const answers = []
    for (const source of sources) {
      const { ask } = await accessTo(granted, source)
      answers.push(`${ask(...PUBLISH).outcome} ${ask(...PUBLISH, 'app/web', APP).outcome}`)
    }
    t.same(
      answers,
      sources.map(() => expected),
      JSON.stringify(sources[0]).slice(-110),
    )
  }
  t.match((await accessTo(granted, forms({})[0])).list(APP_WEB).bindings, [
    {},
    { doubt: /may deny pubsub.topics.publish/ },
  ])
  const deleted = planned(
    'google_iam_deny_policy.d',
    { name: 'd', parent: point('demo'), rules: [{}] },
    { actions: ['delete'] },
  )
  t.ok(
    (await accessTo(granted, forms({})[2], planOf(deleted))).ask(...PUBLISH).allowed,
    'a plan deletes it from an export',
  )
  await t.rejects(accessTo(stringify(forms({ exceptionPrincipal: [] })[0])), {
    message: /unknown key "exceptionPrincipal"/,
  })
})

await t.test(
  'what Google would reject is refused from a plan too, and what it has accepted loads',
  async (t) => {
    const condition = (expression: string) => ({ condition: [{ title: 'a', expression }] })
    for (const [values, message] of [
      [{ member: 'serviceAccount:typo' }, /malformed member/],
      [{ member: APP }, /malformed member/],
      [{ member: WEB.replace('1234567890', 'demo') }, /project's number/],
      [{ role: 'pubsub.publisher' }, /malformed role/],
      [condition('request.time <'), /malformed expression/],
      [{ role: 'roles/editor', ...condition('true') }, /no condition on roles\/editor/],
      [{ member: 'allUsers', ...condition('true') }, /no condition on allUsers/],
    ] as const) {
      await t.rejects(accessTo(planOf(member(values))), { kind: 'invalid', message })
      t.match((await accessTo(planOf(member(values, { actions: ['no-op'] })))).warnings, [message])
    }
    const conditional = { ...bucket(bind(READER, POD, 'true')), uniformAccess: false }
    await t.rejects(accessTo(file(conditional)), { message: /no condition on a bucket without uniform/ })
    const notBucket = "resource.type != 'storage.googleapis.com/Bucket' || resource.name.endsWith('/a')"
    for (const [expression, expected] of [
      ["has(resource.name) && resource.name.endsWith('/a')", ['yes', 'unknown']],
      [notBucket, ['yes', 'unknown']],
      ["resource.type == 'storage.googleapis.com/Object'", ['yes', 'no']],
    ] as const) {
      const { ask } = await accessTo(
        file(onProject(bind(READER, POD, expression), bind(PUBLISHER, POD, expression)), bucket()),
      )
      t.same([ask(...READ).outcome, ask(...PUBLISH).outcome], expected, expression)
    }
    await t.rejects(accessTo('{"deployment": {"resources": [{"urn": "urn:pulumi:dev"}]}}'), {
      message: /Pulumi/,
    })
    await t.rejects(accessTo('apiVersion: cloudplatform.gcp.upbound.io/v1beta1\nkind: A'), {
      message: /Crossplane/,
    })
  },
)

await t.test('a group, a stand-in or an unnamed project decides nothing', async (t) => {
  const byGroup = file(link, onProject(bind(PUBLISHER, 'group:Ops@example.com')))
  const groups = (...accounts: string[]) => ({ groups: { 'ops@example.com': accounts } })
  t.same(
    [
      await outcome([byGroup], PUBLISH, LINKED),
      await outcome([byGroup, groups(APP)], PUBLISH, LINKED),
      await outcome([byGroup, groups()], PUBLISH, LINKED),
    ],
    ['unknown', 'yes', 'no'],
  )
  t.equal((await accessTo(byGroup)).ask(...PUBLISH).outcome, 'no', 'a group holds no federated principal')

  const pod = POD.replace('demo', 'acme-prod')
  const exported = (member: string) =>
    JSON.stringify({
      name: '//cloudresourcemanager.googleapis.com/projects/77',
      ancestors: ['projects/77', 'organizations/42'],
      iam_policy: { bindings: [bind(PUBLISHER, member)] },
    })
  const JOBS = [PUBLISH[0], 'projects/acme-prod/topics/jobs']
  const numbered = (projectNumber: string) => ({
    site: { ...SITE, projectNumber },
    defaults: { projectId: true },
  })
  t.match(await ask([exported(pod)], JOBS), { outcome: 'unknown', text: /--project-number/ })
  t.equal(await outcome([exported(pod)], JOBS, APP_WEB, numbered('77')), 'yes')
  t.equal(await outcome([exported(pod)], JOBS, APP_WEB, numbered('78')), 'no')
  const fix = await ask([exported(pod)], ['pubsub.topics.delete', JOBS[1]!])
  t.match(fix, { outcome: 'no', json: { fix: { member: pod } } })
  t.notMatch(fix.text, SITE.projectNumber, 'a fix holds no stand-in')
  const cluster =
    'principalSet://iam.googleapis.com/projects/77/locations/global/workloadIdentityPools/acme-prod.svc.id.goog/kubernetes.cluster/https://container.googleapis.com/v1/projects/acme-prod/locations/eu/clusters/prod'
  t.match(await ask([exported(cluster)], JOBS), { outcome: 'unknown', text: /--cluster-name/ })

  const fromEnvironment = planOf(member()).replace('"project":{"constant_value":"demo"}', '')
  t.equal(
    await outcome([fromEnvironment], PUBLISH),
    'unknown',
    "a provider's project that the plan does not show",
  )
  const unread = planned('google_iam_workload_identity_pool_provider.p', {
    oidc: [{}],
    attribute_mapping: new After('local.a'),
  })
  t.match(await ask([planOf(unread)], PUBLISH), { outcome: 'unknown', text: /provider may be google_iam/ })
})

await t.test('what a plan replaces, owns or removes takes bindings away', async (t) => {
  const exported = file(resource(PUBLISH[1], bind(PUBLISHER, POD)))
  const replaced = planned(
    'google_pubsub_topic.t',
    { name: 'jobs' },
    { actions: ['delete', 'create'], before: { name: 'jobs' } },
  )
  const somewhere = (values: object) => binding([], { topic: new After('local.topic'), ...values })
  const removing = (role: string) =>
    planned('google_project_iam_member_remove.r', { project: 'demo', role, member: POD })
  const inProject = file(onProject(bind(PUBLISHER, POD)))
  for (const [sources, expected] of [
    [[exported, planOf(replaced)], 'no'],
    [[planOf(replaced, member({}, { actions: ['no-op'] }))], 'unknown'],
    [[exported, planOf(replaced, member())], 'yes'],
    [[exported, planOf(somewhere({}))], 'unknown'],
    [[exported, planOf(somewhere({ role: 'roles/pubsub.viewer' }))], 'yes'],
    [[exported, planOf(binding([], { role: new After('local.role') }))], 'unknown'],
    [[inProject, planOf(removing(PUBLISHER))], 'no'],
    [[inProject, planOf(removing('roles/editor'))], 'yes'],
  ] as const)
    t.equal(await outcome([...sources], PUBLISH), expected)
  const name = 'projects/demo/roles/mine'
  const redefined = planned('google_project_iam_custom_role.r', {
    role_id: 'mine',
    permissions: new After('local.a'),
  })
  const defined = { roles: { [name]: [PUBLISH[0]] }, ...file(onProject(bind(name, POD))) }
  t.equal(
    await outcome([defined, planOf(redefined)], PUBLISH),
    'unknown',
    'a role whose new content is not shown',
  )
  const values = { project: 'demo', topic: 'jobs', role: PUBLISHER, members: [] }
  const applied = {
    address: 'b',
    mode: 'managed',
    type: 'google_pubsub_topic_iam_binding',
    name: 'b',
    values,
  }
  const state = { format_version: '1.0', values: { root_module: { resources: [applied] } } }
  t.equal((await accessTo(state)).ask(...PUBLISH).fix?.addTo, 'b')
  t.equal(await outcome([state, planOf(member())], PUBLISH), 'yes', 'a state removes nothing')
  const fix = formatAnswer((await accessTo(planOf(binding(['domain:example.com'])))).ask(...PUBLISH))
  t.match(
    fix,
    /add "principal:.*" to the members of roles\/pubsub.publisher in google_pubsub_topic_iam_binding.b\n$/,
  )
})

await t.test('a link that a plan makes counts, with all that its exchange needs', async (t) => {
  const granted = file(link, onProject(bind(PUBLISHER, AS_APP)))
  const metadata = { namespace: 'app', name: 'web' }
  const annotations = { 'iam.gke.io/gcp-service-account': APP }
  const made = (annotations: object) =>
    planned('kubernetes_service_account_v1.a', { metadata: [{ ...metadata, annotations }] })
  const withQuota = made({ ...annotations, 'iam.gke.io/credential-quota-project': 'demo' })
  const consumer = planned('google_project_iam_member.q', {
    project: 'demo',
    role: 'roles/serviceusage.serviceUsageConsumer',
    member: POD,
  })
  for (const [resources, expected] of [
    [[made(annotations)], 'yes'],
    [[made({})], 'no'],
    [
      [planned('kubernetes_annotations.a', { kind: 'ServiceAccount', metadata: [metadata], annotations })],
      'yes',
    ],
    [
      [
        planned('kubernetes_annotations.a', {
          kind: 'ServiceAccount',
          metadata: [metadata],
          annotations: new After(),
        }),
      ],
      'unknown',
    ],
    [
      [
        planned('kubernetes_manifest.a', {
          manifest: { kind: 'ServiceAccount', metadata: { ...metadata, annotations } },
        }),
      ],
      'yes',
    ],
    [[withQuota], 'no'],
    [[withQuota, consumer], 'yes'],
  ] as const)
    t.equal(await outcome([granted, planOf(...resources)], PUBLISH), expected)
  const unshown = planned('kubernetes_annotations.a', {
    kind: 'ServiceAccount',
    metadata: [metadata],
    annotations: new After(),
  })
  t.equal(await outcome([planOf(unshown, member())], PUBLISH), 'unknown', 'a link would void its own grant')
})

await t.test('--since compares permissions, and exits 3 for a change that it cannot judge', async (t) => {
  const since = (before: unknown[], after: unknown[], failOn?: canI.FailOn) =>
    canI.since(
      inputsOf(after, { defaults: undefined }),
      before.map((inline) => ({ inline })),
      APP_WEB,
      failOn,
    )
  const holding = (role: string, expression?: string) => [file(onProject(bind(role, POD, expression)))]
  const roles = {
    name: 'roles/datastore.user',
    includedPermissions: ['datastore.entities.get', 'datastore.schemas.list'],
  }
  const [user, topic] = [holding('roles/datastore.user'), [planOf(member())]]
  const inBucket = [file(onProject(bind(READER, POD))), planOf(newBucket())]
  const unresolved = [planOf(member({ topic: new After('local.a') }))]
  const onSubnet = (action: string, subnetwork: unknown = 'a') => [
    planOf(
      planned(
        'google_compute_subnetwork_iam_member.a',
        { subnetwork, role: 'roles/editor', member: POD },
        { actions: [action] },
      ),
    ),
  ]
  const denying = (id: string) => ({
    name: `policies/cloudresourcemanager.googleapis.com%2Fprojects%2Fdemo/denypolicies/${id}`,
    rules: [{ denyRule: DENY_PUBLISHING }],
  })
  const cases: [unknown[], unknown[], string, RegExp][] = [
    [topic, [planOf(binding([POD]))], 'yes', /^no workload/],
    [topic, [planOf()], 'no', /loses roles\/pubsub.publisher.*\n +pubsub.topics.publish\n$/],
    [topic, holding('roles/pubsub.editor'), 'yes', /^app\/web\n +gains roles\/pubsub.editor/],
    [holding(PUBLISHER), topic, 'no', /loses roles\/pubsub.publisher on projects\/demo /],
    [topic, holding(PUBLISHER, 'false'), 'no', /loses/],
    [topic, holding(PUBLISHER, "request.time < date('2999-01-01')"), 'unknown', /may lose/],
    [
      [file(bucket(bind(READER, POD, `resource.name.startsWith('${BUCKET}/objects/a/')`)))],
      [file(bucket())],
      'no',
      /loses.*\n.*\n +storage.objects.get\n/,
    ],
    [topic, unresolved, 'unknown', /may lose/],
    // Each of these local values may differ between the two plans.
    ...['topic', 'role', 'member', 'condition'].map((part): (typeof cases)[number] => {
      const plan = [planOf(member({ [part]: new After('local.a') }))]
      return [plan, plan, 'unknown', /may lose/]
    }),
    [onSubnet('no-op'), onSubnet('no-op'), 'yes', /^no workload/],
    [onSubnet('no-op'), onSubnet('update'), 'yes', /^no workload/],
    [onSubnet('no-op'), onSubnet('create', 'b'), 'unknown', /may lose/],
    [onSubnet('create', new After()), onSubnet('create', new After()), 'unknown', /may lose/],
    [topic, [...topic, denying('one'), denying('two')], 'no', /loses roles\/pubsub.publisher/],
    [holding('roles/datastore.owner'), user, 'no', /loses roles\/datastore.owner.*\n.*databases.delete/],
    [
      holding('roles/dataflow.admin'),
      holding('roles/dataflow.viewer'),
      'unknown',
      /may lose.*\n.*podmint roles/,
    ],
    [holding('roles/dataflow.admin'), [file()], 'no', /loses roles\/dataflow.admin/],
    [user, [...user, roles], 'yes', /^no workload/],
    [[...user, roles], user, 'yes', /^no workload/],
    [
      inBucket,
      [inBucket[0], planOf(newBucket({ project: 'other' }))],
      'no',
      /loses .* on projects\/_\/buckets\/reports/,
    ],
    [
      inBucket,
      [inBucket[0], planOf(newBucket({ uniform_bucket_level_access: false }))],
      'unknown',
      /may lose/,
    ],
  ]
  for (const [before, after, outcome, text] of cases) t.match(await since(before, after), { outcome, text })
  const gaining = async (failOn: canI.FailOn) => [
    (await since([file()], topic, failOn)).outcome,
    (await since(topic, [file()], failOn)).outcome,
  ]
  t.same(
    [await gaining('loss'), await gaining('gain'), await gaining('change')],
    [
      ['yes', 'no'],
      ['no', 'yes'],
      ['no', 'no'],
    ],
  )
})

await t.test('who-can lists members, workloads, and those that could by impersonating', async (t) => {
  const ADMIN = 'admin@demo.iam.gserviceaccount.com'
  const linking = planned('kubernetes_service_account.a', {
    metadata: [{ namespace: 'app', name: 'web', annotations: { 'iam.gke.io/gcp-service-account': APP } }],
  })
  const sources = [
    planOf(linking),
    file(
      link,
      account(ADMIN, bind('roles/iam.serviceAccountTokenCreator', AS_APP)),
      resource(
        PUBLISH[1],
        bind(PUBLISHER, [`serviceAccount:${ADMIN}`, 'user:ann@example.com', POD.replace('web', 'db')]),
      ),
      resource('projects/demo/topics/mail', bind(PUBLISHER, 'user:bob@example.com')),
    ),
  ]
  const holders = async (...more: unknown[]) => {
    const { json, outcome } = await canI.who(
      inputsOf([...sources, ...more], { defaults: undefined }),
      ...PUBLISH,
    )
    return [
      outcome,
      ...(json as any[]).map(({ name, through, doubt }) => [name, ...through].join(' ') + (doubt ? '?' : '')),
    ]
  }
  const direct = ['user:ann@example.com', POD.replace('web', 'db'), 'app/db']
  t.same(await holders(), [
    'yes',
    `serviceAccount:${ADMIN}`,
    ...direct,
    `${AS_APP} ${ADMIN}`,
    `app/web ${ADMIN}`,
    `${POD} ${APP} ${ADMIN}`,
  ])
  const denyRule = {
    deniedPrincipals: [`principal://iam.googleapis.com/projects/-/serviceAccounts/${ADMIN}`],
    deniedPermissions: ['pubsub.googleapis.com/*.*'],
  }
  t.same(await holders({ name: 'policies/projects/demo/denypolicies/d', rules: [{ denyRule }] }), [
    'yes',
    ...direct,
  ])
  const secret = planOf(
    member(
      { member: 'serviceAccount:hunter2@demo.iam.gserviceaccount.com' },
      { sensitive: { member: true } },
    ),
  )
  t.notMatch(
    (await holders(secret, file(onProject(bind('roles/iam.serviceAccountTokenCreator', AS_APP))))).join(),
    'hunter2',
  )
  t.match(await holders(planOf(member({ member: new After('local.a') }))), { 0: 'unknown' })
  t.match(await ask(sources, PUBLISH), {
    outcome: 'no',
    text: `app/web could get it by impersonating ${ADMIN}`,
  })
})

await t.test("Config Connector's deny policy may be on a folder or an organization", async (t) => {
  const granted = file(
    { name: 'organizations/42' },
    { name: 'folders/7', parent: 'organizations/42' },
    { ...onProject(bind(PUBLISHER, POD)), parent: 'folders/7' },
  )
  const on = (point: object) => {
    const spec = { ...point, rules: [{ denyRule: DENY_PUBLISHING }] }
    const [apiVersion, kind] = ['iam.cnrm.cloud.google.com/v1alpha1', 'IAMDenyPolicy']
    return outcome([granted, { apiVersion, kind, metadata: { name: 'd' }, spec }], PUBLISH)
  }
  t.equal(await on({ folderRef: { external: 'folders/7' } }), 'no')
  t.equal(await on({ organizationRef: { external: '42' } }), 'no')
  t.equal(await on({ folderRef: { external: 'folders/8' } }), 'yes')
  t.equal(await on({ folderRef: { name: 'in-no-file' } }), 'unknown')
})

await t.test("a policy past Google's limits is refused, unless Google has accepted it", async (t) => {
  const crowd = (count: number) => [
    POD,
    ...Array.from({ length: count - 1 }, (_, at) => `user:u${at}@example.com`),
  ]
  const chain = (operators: number) => `true${' && true'.repeat(operators)}`
  const sourcesOf = (members: string[], expression: string) => [
    file(resource(PUBLISH[1], bind(PUBLISHER, members, expression))),
    planOf(binding(members, { condition: [{ title: 'a', expression }] })),
  ]
  for (const source of sourcesOf(crowd(1500), chain(12))) t.equal(await outcome([source], PUBLISH), 'yes')
  for (const source of sourcesOf(crowd(1501), 'true'))
    await t.rejects(accessTo(source), { kind: 'invalid', message: /at most 1500 members/ })
  for (const source of sourcesOf([POD], chain(13)))
    await t.rejects(accessTo(source), { kind: 'invalid', message: /at most 12 logic operators/ })
  const accepted = { etag: 'Bw==', bindings: [bind(PUBLISHER, crowd(1501), chain(13))] }
  t.equal(await outcome([accepted], PUBLISH), 'yes')
})

const annotated = (email: string) => ({ 'iam.gke.io/gcp-service-account': email })
const serviceAccount = (annotations = {}) =>
  planned('kubernetes_service_account_v1.web', { metadata: [{ ...APP_WEB.account, annotations }] })

await t.test('resources that describe one ServiceAccount add up, in any order', async (t) => {
  const granted = file(link, onProject(bind(PUBLISHER, AS_APP)))
  const patch = planned('kubernetes_annotations.web', {
    kind: 'ServiceAccount',
    metadata: [APP_WEB.account],
    annotations: annotated(APP),
  })
  t.equal(await outcome([granted, planOf(patch, serviceAccount())], PUBLISH), 'yes')
  const [linked, unlinked] = [planOf(serviceAccount(annotated(APP))), planOf(serviceAccount())]
  t.equal(await outcome([granted, linked, linked], PUBLISH), 'yes')
  t.equal(await outcome([granted, linked, unlinked], PUBLISH), 'unknown')
  t.equal(await outcome([granted, unlinked, linked], PUBLISH), 'unknown')
})

await t.test("--since doubts a group's grant when the link moves to another account", async (t) => {
  const other = APP.replace('app', 'other')
  const granted = file(
    link,
    account(other, bind('roles/iam.workloadIdentityUser', POD)),
    onProject(bind(PUBLISHER, 'group:ops@example.com')),
  )
  const linkedTo = (email: string) => inputsOf([granted, planOf(serviceAccount(annotated(email)))])
  const since = async (email: string) =>
    (await canI.since(linkedTo(email), linkedTo(APP).policy, APP_WEB)).outcome
  t.same([await since(APP), await since(other)], ['yes', 'unknown'])
})

await t.test('a link that a plan does not show is a doubt for --since and who-can too', async (t) => {
  const unshown = planned('kubernetes_annotations.web', {
    kind: 'ServiceAccount',
    metadata: [APP_WEB.account],
    annotations: new After('local.annotations'),
  })
  const after = inputsOf([planOf(member(), unshown)])
  t.equal((await canI.since(after, [{ inline: planOf(member()) }], APP_WEB)).outcome, 'unknown')
  t.equal((await canI.who(after, ...PUBLISH)).outcome, 'unknown')
})

await t.test(
  'an unlinked ServiceAccount in a namespace that the plan does not show puts none in doubt',
  async (t) => {
    const inAny = (annotations: object) => {
      const made = serviceAccount(annotations)
      Object.assign(made.change.change.after_unknown, { metadata: [{ namespace: true }] })
      return [planOf(made, member())]
    }
    t.equal(await outcome(inAny({}), PUBLISH), 'yes')
    t.equal(await outcome(inAny(annotated(APP)), PUBLISH), 'unknown')
  },
)

await t.test(
  'dev links a ServiceAccount as its plan does, and gives no token if that is in doubt',
  async (t) => {
    const { save } = scratch(t)
    const plan = save(planOf(serviceAccount(annotated(APP))), 'plan.json')
    const server = await startDevServer({
      as: 'app/web',
      policy: [file(link, onProject(bind(PUBLISHER, AS_APP))), plan],
      manifests: save('kind: ServiceAccount\nmetadata: {name: other}', 'k8s.yaml'),
    })
    t.teardown(() => server.close())
    const read = (path: string) => get(`http://${server.host}`, path)
    t.equal((await read(TOKEN_PATH.replace(/token$/, 'email'))).text, APP)
    t.equal((await read(TOKEN_PATH)).status, 200)
    t.equal((await server.canI(...PUBLISH)).outcome, 'yes')

    const patch = { kind: 'ServiceAccount', metadata: [APP_WEB.account], annotations: new After() }
    save(planOf(planned('kubernetes_annotations.web', patch)), 'plan.json')
    await until('the edit', async () => (await read(TOKEN_PATH)).status !== 200)
    t.match(await read(TOKEN_PATH), {
      status: 403,
      text: /cannot tell whom app\/web is linked to: .*annotations.web/,
    })
  },
)
