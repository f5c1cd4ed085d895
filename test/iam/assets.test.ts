// An organization's export: providers, tags, zones and Google's own accounts.
import t from 'tap'
import * as canI from '../../src/tools/iam/answers/run-can-i.ts'
import { APP, ORDINARY, WEB, bind, resource } from '../offline/fixtures.ts'
import { APP_WEB, POD, PUBLISH, accessTo, inputsOf } from './fixtures.ts'

const PUBLISHER = 'roles/pubsub.publisher'
const ancestors = ['projects/1234567890', 'organizations/9']
const described = (name: string, data: object) => ({ name: `//${name}`, ancestors, resource: { data } })
const policyOf = (name: string, ...bindings: object[]) => ({
  name: `//${name}`,
  ancestors,
  iamPolicy: { bindings },
})
const onTopic = (...members: string[]) =>
  policyOf(`pubsub.googleapis.com/${PUBLISH[1]}`, { role: PUBLISHER, members })
const outcome = async (...sources: unknown[]) =>
  (await canI.ask(inputsOf(sources), APP_WEB, ...PUBLISH)).outcome

await t.test("a provider is read from an export and from Config Connector's objects", async (t) => {
  const granted = [onTopic(`principal://${ORDINARY}/subject/system:serviceaccount:app:web`)]
  const values = (namespace: string) => ({
    attributeMapping: { 'google.subject': 'assertion.sub' },
    attributeCondition: `assertion['kubernetes.io'].namespace == '${namespace}'`,
    oidc: { issuerUri: 'https://issuer.test' },
  })
  const exported = (namespace: string) => [described(`${ORDINARY}/providers/kube`, values(namespace))]
  const connector = (namespace: string) => ({
    apiVersion: 'iam.cnrm.cloud.google.com/v1beta1',
    kind: 'IAMWorkloadIdentityPoolProvider',
    metadata: { name: 'kube' },
    spec: {
      ...values(namespace),
      projectRef: { external: 'projects/demo' },
      workloadIdentityPoolRef: { external: 'on-prem' },
    },
  })
  for (const provider of [exported, connector])
    t.same([await outcome(granted, provider('app')), await outcome(granted, provider('shop'))], ['yes', 'no'])
  const onGke = inputsOf([granted, exported('app')], { defaults: { projectId: true, cluster: false } })
  t.equal((await canI.ask(onGke, APP_WEB, ...PUBLISH)).outcome, 'no', '--cluster-name means GKE')
  t.equal(await outcome(granted), 'unknown', 'no source has the provider')
})

await t.test(
  'tags decide only where a policy file gives them, in the form that the condition reads',
  async (t) => {
    const ifTagged = (expression: string) => [
      policyOf('cloudresourcemanager.googleapis.com/projects/1234567890', bind(PUBLISHER, POD, expression)),
    ]
    const [byName, byId] = [
      ifTagged("!resource.hasTagKey('9/locked')"),
      ifTagged("!resource.hasTagKeyId('tagKeys/5')"),
    ]
    const tags = (name: string) => ({ resources: [{ name, tags: { '9/env': 'prod' } }] })
    t.same(
      [await outcome(byName, tags('projects/demo')), await outcome(byId, tags('projects/demo'))],
      ['yes', 'unknown'],
    )
    const tagOn = (name: string) => [
      described('cloudresourcemanager.googleapis.com/tagBindings/a', {
        parent: `//pubsub.googleapis.com/${name}`,
      }),
    ]
    t.equal(await outcome(byName, tags('projects/demo'), tagOn(PUBLISH[1])), 'unknown')
    t.equal(await outcome(byName, tags('projects/demo'), tagOn('projects/demo/topics/mail')), 'yes')
    t.equal(await outcome(byName, tags(PUBLISH[1]), tagOn(PUBLISH[1])), 'yes')
  },
)

await t.test('resources and policies may come in separate exports, but both are needed', async (t) => {
  const zone = 'dns.googleapis.com/projects/demo/managedZones/77'
  const resources = [described(zone, { name: 'public' })]
  const asked = ['dns.changes.create', 'projects/demo/managedZones/public'] as const
  t.equal(
    (await accessTo([policyOf(zone, bind('roles/dns.admin', POD))], resources)).ask(...asked).outcome,
    'yes',
  )
  t.match((await accessTo(resources)).ask(...asked), {
    outcome: 'unknown',
    notes: [/--content-type=iam-policy/],
  })
})

await t.test(
  "who-can is certain beside Google's agents and another's denial, and not beside an unknown group",
  async (t) => {
    const who = async (...sources: unknown[]) => (await canI.who(inputsOf(sources), ...PUBLISH)).outcome
    const elsewhere = { resources: [resource('projects/other', bind('roles/owner', 'user:a@example.com'))] }
    const accounts = ['1234567890@cloudservices', '1234567890-compute@developer'].map(
      (name) => `serviceAccount:${name}.gserviceaccount.com`,
    )
    t.equal(await who([onTopic(...accounts)], elsewhere), 'yes')
    const denying = (principal: string) => ({
      name: 'policies/cloudresourcemanager.googleapis.com%2Fprojects%2Fdemo/denypolicies/d',
      rules: [
        { denyRule: { deniedPrincipals: [principal], deniedPermissions: ['pubsub.googleapis.com/*.*'] } },
      ],
    })
    t.equal(await who([onTopic(POD)], denying(WEB.replace('/web', '/db'))), 'yes')
    t.same((await canI.who(inputsOf([[onTopic(POD)], denying(WEB)]), ...PUBLISH)).json, [])
    const toGroup = [onTopic('group:ops@example.com', `serviceAccount:${APP}`)]
    t.same(
      [await who(toGroup), await who(toGroup, { groups: { 'ops@example.com': [] } })],
      ['unknown', 'yes'],
    )
  },
)
