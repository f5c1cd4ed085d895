import t from 'tap'
import { stringify } from 'yaml'
import { loadAccess } from '../../src/tools/iam/answers/load.ts'
import { formatAnswer } from '../../src/tools/iam/answers/answer-text.ts'
import { APP, FIXED, FIXED_POOL, ORDINARY, SITE, bind, clusterNamed, resource } from '../offline/fixtures.ts'
import { POD, accessTo } from './fixtures.ts'

const PUBLISH = ['pubsub.topics.publish', 'projects/demo/topics/jobs'] as const
const READ = ['storage.objects.get', 'gs://reports/a'] as const
const PUBLISHER = 'roles/pubsub.publisher'
const READER = 'roles/storage.objectViewer'
const exported = (...bindings: object[]) => ({ bindings, etag: 'BwX=', version: 3 })

await t.test(
  'what Google has accepted loads, and what podmint cannot judge affects only its own answers',
  async (t) => {
    const access = await accessTo(
      exported(
        bind('roles/pubsub.subscriber', 'principalSet://agents.example/attribute.kind/new'),
        bind('roles/pubsub.viewer', POD, "principal.type == 'iam.googleapis.com/Other'"),
        bind('roles/secretmanager.secretAccessor', POD, "!resource.matchTag('42/env', 'prod')"),
        bind(READER, POD, "api.getAttribute('storage.googleapis.com/objectListPrefix', '') == 'a/'"),
        bind(PUBLISHER, 'group:demo.svc.id.goog:/allAuthenticatedUsers/'),
      ),
    )
    t.equal(access.ask(...PUBLISH).outcome, 'yes', 'a whole pool as a group')
    t.equal(access.ask('pubsub.topics.delete', PUBLISH[1]).outcome, 'no')
    t.match(access.ask('pubsub.subscriptions.consume', 'projects/demo/subscriptions/s'), {
      outcome: 'unknown',
      doubts: [{ why: /its member in a form that podmint reads/ }],
    })
    t.match(access.ask('pubsub.topics.get', PUBLISH[1]), {
      outcome: 'unknown',
      doubts: [{ why: /unknown name principal.type/ }],
    })
    t.match(access.ask('secretmanager.versions.access', 'projects/demo/secrets/s'), {
      outcome: 'unknown',
      doubts: [{ why: /tags/ }],
    })
    t.equal(access.ask(...READ).outcome, 'unknown')
  },
)

await t.test('a condition can tie a binding to one cluster, or to one Cloud SQL instance', async (t) => {
  const pinned = async (cluster: string) =>
    (
      await accessTo(
        exported(bind(PUBLISHER, POD, `request.auth.claims.google.providerId == '${clusterNamed(cluster)}'`)),
      )
    ).ask(...PUBLISH).outcome
  t.same([await pinned('local'), await pinned('west')], ['yes', 'no'])
  const sql = await accessTo(
    exported(
      bind(
        'roles/cloudsql.client',
        POD,
        "resource.name == 'projects/demo/instances/a' && resource.service == 'sqladmin.googleapis.com'",
      ),
    ),
  )
  t.same(
    ['a', 'b'].map(
      (name) => sql.ask('cloudsql.instances.connect', `projects/demo/instances/${name}`).outcome,
    ),
    ['yes', 'no'],
  )
})

await t.test(
  'a mapping may read the pod, and a grant that depends on a pod or UID is "cannot tell"',
  async (t) => {
    const claim = "assertion['kubernetes.io']"
    const attributeMapping = {
      'google.subject': 'assertion.sub',
      'attribute.namespace': `${claim}.namespace`,
      'attribute.pod': `${claim}['pod']['name']`,
    }
    const outcome = async (selector: string, attributeCondition?: string) => {
      const pools = [
        {
          id: 'on-prem',
          providers: [{ id: 'kube', ownCluster: true, attributeMapping, attributeCondition }],
        },
      ]
      return (
        await accessTo({
          pools,
          resources: [resource('projects/demo', bind(PUBLISHER, `principalSet://${ORDINARY}/${selector}`))],
        })
      ).ask(...PUBLISH).outcome
    }
    t.equal(await outcome('attribute.namespace/app'), 'yes')
    t.equal(await outcome('attribute.namespace/shop'), 'no')
    t.equal(await outcome('attribute.pod/web-0'), 'unknown')
    t.equal(await outcome('*', "attribute.pod.startsWith('web-')"), 'unknown')
    t.equal(await outcome('*', "!attribute.pod.startsWith('web-')"), 'unknown')
    t.equal(
      (
        await accessTo(exported(bind(PUBLISHER, `principal://${FIXED}/kubernetes.serviceaccount.uid/u-1`)))
      ).ask(...PUBLISH).outcome,
      'unknown',
    )
  },
)

await t.test('a bucket is in no project until something places it', async (t) => {
  const project = { bindings: [bind(READER, POD), bind('roles/cloudtrace.agent', POD)] }
  const alone = await accessTo(project)
  t.match(alone.ask(...READ), { outcome: 'unknown', notes: [/list it, with its project as parent/] })
  const fromGoogle = await accessTo(exported(...project.bindings))
  t.equal(fromGoogle.ask(...READ).outcome, 'unknown')
  const principal = {
    kind: 'cluster',
    pool: { id: FIXED_POOL, projectNumber: SITE.projectNumber },
    cluster: '',
    namespace: 'app',
    name: 'web',
    uid: 'u',
  } as const
  t.same(
    ['projects/demo', 'projects/other'].map(
      (seenIn) => fromGoogle.world.decide(principal, ...READ, seenIn).allowed,
    ),
    [true, false],
    'unless the gateway saw it made',
  )
  t.equal(alone.ask('cloudtrace.traces.patch', 'projects/demo').outcome, 'yes')
  for (const name of ['projects/other', 'projects/_/buckets/another', 'projects/_/buckets/reports'])
    t.equal((await accessTo(project, { resources: [{ name }] })).ask(...READ).outcome, 'unknown', name)
  const placed = (parent: string) => ({
    resources: [{ name: parent }, { name: 'projects/_/buckets/reports', parent }],
  })
  t.equal((await accessTo(project, placed('projects/demo'))).ask(...READ).outcome, 'yes')
  t.equal((await accessTo(project, placed('projects/other'))).ask(...READ).outcome, 'no')
})

await t.test('an unknown permission or role is "cannot tell", after the real near miss', async (t) => {
  const roles = ['roles/dataflow.worker', 'roles/composer.worker']
  const near = bind(PUBLISHER, POD.replace('app/', 'shop/'))
  t.match((await accessTo(exported(near))).ask('pubsub.topic.publish', PUBLISH[1]), {
    outcome: 'unknown',
    notes: [/did you mean pubsub.topics.publish\?/],
  })
  const text = formatAnswer(
    (await accessTo(exported(...roles.map((role) => bind(role, POD)), near))).ask(...PUBLISH),
  )
  t.match(
    text,
    /^cannot tell\n.*\n.*wrong namespace: shop, not app\n.*\n.*\n.*roles\/dataflow.worker, roles\/composer.worker.*podmint roles/,
  )
})

await t.test("Cloud Asset Inventory's three forms give the same answers", async (t) => {
  const ancestors = ['projects/1234567890', 'folders/7', 'organizations/42']
  const assets: [string, string[], object][] = [
    [
      '//cloudresourcemanager.googleapis.com/folders/7',
      ancestors.slice(1),
      bind('roles/logging.logWriter', POD),
    ],
    [
      '//cloudresourcemanager.googleapis.com/projects/1234567890',
      ancestors,
      bind('roles/storage.objectCreator', POD),
    ],
    ['//storage.googleapis.com/reports', ancestors, bind(READER, POD, "resource.name.endsWith('/a')")],
    [
      '//pubsub.googleapis.com/projects/demo/topics/jobs',
      ancestors,
      bind(PUBLISHER, `serviceAccount:${APP}`),
    ],
    [
      '//secretmanager.googleapis.com/projects/1234567890/secrets/db',
      ancestors,
      bind('roles/secretmanager.secretAccessor', POD),
    ],
    [
      '//compute.googleapis.com/projects/demo/global/images/i',
      ancestors,
      bind('roles/compute.imageUser', POD),
    ],
    [
      `//iam.googleapis.com/projects/demo/serviceAccounts/${APP}`,
      ancestors,
      bind('roles/iam.workloadIdentityUser', POD),
    ],
  ]
  const lines = assets
    .map(
      ([name, ancestors, binding]) =>
        `${JSON.stringify({ name: name.replace(APP, '1099'), asset_type: 'a', ancestors, iam_policy: { bindings: [binding] } })}\n`,
    )
    .join('')
  const accounts = JSON.stringify({
    name: '//iam.googleapis.com/projects/demo/serviceAccounts/1099',
    ancestors,
    resource: { data: { email: APP, uniqueId: '1099' } },
  })
  const found = assets.map(([resource, above, binding]) => ({
    resource,
    project: above.find((name) => name.startsWith('projects/')),
    folders: ['folders/7'],
    organization: 'organizations/42',
    policy: { bindings: [binding] },
  }))
  const forms = {
    export: [lines, accounts],
    list: [
      assets.map(([name, ancestors, binding]) => ({ name, ancestors, iamPolicy: { bindings: [binding] } })),
    ],
    'search as JSON': [found],
    'search as YAML': [found.map((one) => `---\n${stringify(one)}`).join('')],
  }
  for (const [form, sources] of Object.entries(forms)) {
    const { ask } = await accessTo(...sources)
    const answers = [
      ask(...READ),
      ask('storage.objects.create', READ[1]),
      ask('logging.logEntries.create', 'projects/demo'),
      ask('secretmanager.versions.access', 'projects/demo/secrets/db/versions/1'),
      ask(...PUBLISH, 'app/web', APP),
      ask(...PUBLISH),
      ask(READ[0], 'gs://reports/b'),
    ]
    t.same(
      answers.map(({ outcome }) => outcome),
      ['yes', 'yes', 'yes', 'yes', 'yes', 'no', 'no'],
      form,
    )
  }
  const alone = await accessTo(lines)
  t.match(alone.ask(...PUBLISH, 'app/web', APP), {
    outcome: 'unknown',
    doubts: [{ why: /--content-type=resource/ }],
  })
  t.match(
    formatAnswer(alone.ask(...PUBLISH)),
    /gcloud pubsub topics add-iam-policy-binding projects\/demo\/topics\/jobs --role=roles\/pubsub.publisher/,
  )
  await t.rejects(accessTo(lines.slice(0, -20)), { kind: 'invalid', message: /:7: this line is cut short/ })
  await t.rejects(accessTo(lines.replace('"condition"', '"conditon"')), {
    kind: 'invalid',
    message: /:3: unknown key "conditon"/,
  })
})

await t.test("Config Connector's objects refer to each other, across files", async (t) => {
  const object = (kind: string, name: string, spec: object = {}) => ({
    apiVersion: 'iam.cnrm.cloud.google.com/v1beta1',
    kind,
    metadata: { name, namespace: 'infra' },
    spec,
  })
  const file = (...objects: object[]) => objects.map((one) => stringify(one)).join('---\n')
  const memberFrom = { serviceAccountRef: { name: 'account' } }
  const resources = file(
    {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: 'infra', annotations: { 'cnrm.cloud.google.com/project-id': 'demo' } },
    },
    object('IAMServiceAccount', 'account', { resourceID: 'app' }),
    object('StorageBucket', 'reports'),
    object('KMSKeyRing', 'r', { location: 'eu' }),
    object('KMSCryptoKey', 'k', { keyRingRef: { name: 'r' } }),
    object('IAMCustomRole', 'reader', { permissions: [READ[0]] }),
  )
  const policies = file(
    object('IAMPolicy', 'a', {
      resourceRef: { kind: 'IAMServiceAccount', name: 'account' },
      bindings: [bind('roles/iam.workloadIdentityUser', POD)],
    }),
    object('IAMPolicyMember', 'b', {
      resourceRef: { kind: 'StorageBucket', name: 'reports' },
      role: 'projects/demo/roles/reader',
      memberFrom,
    }),
    object('IAMPolicyMember', 'c', {
      resourceRef: { kind: 'Project', external: 'demo' },
      role: PUBLISHER,
      member: POD,
    }),
    object('IAMPartialPolicy', 'd', {
      resourceRef: { kind: 'KMSCryptoKey', name: 'k' },
      bindings: [{ role: 'roles/cloudkms.signer', members: [{ member: POD }] }],
    }),
  )
  const { ask, warnings } = await accessTo(policies, resources)
  t.same(warnings, [])
  const sign = [
    'cloudkms.cryptoKeyVersions.useToSign',
    'projects/demo/locations/eu/keyRings/r/cryptoKeys/k/cryptoKeyVersions/1',
  ] as const
  t.same(
    [ask(...READ, 'app/web', APP), ask(...PUBLISH), ask(...sign), ask(...READ)].map(({ outcome }) => outcome),
    ['yes', 'yes', 'yes', 'no'],
  )
  const alone = await accessTo(policies)
  t.equal(alone.ask(...sign).outcome, 'unknown')
  t.match(alone.warnings.join('\n'), /d refers to an object that is in no --policy file/)
  await t.rejects(accessTo(policies.replace('  member: ', '  conditon: {}\n  member: ')), {
    message: /unknown key "conditon"/,
  })
  await t.rejects(accessTo(policies.replace('IAMPolicyMember', 'IamPolicyMember')), {
    message: /kind must be IAMPolicyMember/,
  })
  await t.rejects(accessTo('apiVersion: v1\nkind: Pod'), {
    message: /none of Config Connector's objects.*-f/,
  })
})

await t.test('several sources add up, and must not contradict each other', async (t) => {
  const on = (binding: object) => ({ resources: [resource('projects/demo', binding)] })
  const { ask } = await accessTo(on(bind(PUBLISHER, POD)), on(bind('roles/pubsub.viewer', POD)))
  t.same([ask(...PUBLISH).allowed, ask('pubsub.topics.get', PUBLISH[1]).allowed], [true, true])
  const role = (permission: string) => ({ inline: { roles: { 'roles/mine': [permission] } } })
  await t.rejects(loadAccess({ policy: [role(READ[0]), role(PUBLISH[0])], site: SITE }), {
    message: /listed twice, and differently/,
  })
})
