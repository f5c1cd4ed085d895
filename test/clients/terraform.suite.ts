// `can-i` on what real OpenTofu, with Google's provider, shows of a plan and a state.
import { once } from 'node:events'
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import t from 'tap'
import { MINUTE } from '../../src/base/core/clock.ts'
import { asTerraform } from '../../src/tools/iam/answers/binding-text.ts'
import { RESOURCE_KINDS } from '../../src/tools/iam/model/resource-kinds.ts'
import { run } from '../../src/base/io/program.ts'
import { PODMINT, ROOT } from '../support/podmint.ts'
import { accessTo } from '../iam/fixtures.ts'
import { installed } from './installed.ts'
import { PASS_MODULE, twins } from './terraform-twins.ts'

// The provider asks Google who it is, and retries for minutes when nothing answers. A refusal ends that at once.
const proxy = createServer().on('connect', (_request, socket) =>
  socket.on('error', () => {}).end('HTTP/1.1 403 Forbidden\r\n\r\n'),
)
await once(proxy.listen(0, '127.0.0.1'), 'listening')
const home = mkdtempSync(join(tmpdir(), 'podmint-terraform-'))
t.teardown(() => {
  proxy.close()
  rmSync(home, { recursive: true })
})

mkdirSync(join(home, 'bin'))
symlinkSync(installed('terraform/bin/tofu'), join(home, 'bin/terraform'))
symlinkSync(PODMINT, join(home, 'bin/podmint'))
// The provider is packaged under Terraform's registry, and OpenTofu looks under its own. It follows a link only to one platform's folder.
const packaged = installed('terraform/plugins/registry.terraform.io')
for (const path of readdirSync(packaged, { recursive: true, encoding: 'utf8' }).filter(
  (path) => path.split('/').length === 4,
)) {
  const link = join(home, 'plugins/registry.opentofu.org', path)
  mkdirSync(dirname(link), { recursive: true })
  symlinkSync(join(packaged, path), link)
}
const env = {
  ...process.env,
  PATH: `${home}/bin:${process.env.PATH}`,
  HTTPS_PROXY: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
  GOOGLE_OAUTH_ACCESS_TOKEN: 'unused',
  TF_CLI_CONFIG_FILE: '/dev/null',
  TF_CLI_ARGS_init: `-plugin-dir=${home}/plugins`,
  TF_CLI_ARGS_plan: '-refresh=false',
}

function copyOf(source: string) {
  const folder = mkdtempSync(join(home, 'work-'))
  cpSync(join(ROOT, source), folder, { recursive: true })
  const sh = (script: string) =>
    run('bash', ['-ec', `cd ${folder}\n${script}`], { env, timeoutMs: 3 * MINUTE })
  const plan = async () => {
    const { status, stderr } = await sh('terraform plan -out=tfplan\nterraform show -json tfplan > plan.json')
    if (status !== 0) throw new Error(stderr)
  }
  return { sh, plan, path: (name: string) => join(folder, name) }
}

const guide = readFileSync(join(ROOT, 'docs/guides/ci.md'), 'utf8')
const blocks = (language: string) =>
  Array.from(guide.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\`$`, 'gm')), ([, code]) => code!)
const example = copyOf('examples/policy/ci')
const CHECK = 'podmint can-i --expect access.yaml -f k8s.yaml --policy'

await t.test(
  'the guide leads from a dropped binding to a red check, and its block makes it green',
  async (t) => {
    t.equal(blocks('yaml')[0], readFileSync(example.path('access.yaml'), 'utf8'))
    for (const [at, script] of blocks('bash').entries()) {
      const { status, stdout, stderr } = await example.sh(script)
      const shown = blocks('text')[at]!
      t.same([status, stdout.slice(-shown.length)], [at === 0 ? 0 : 1, shown], script.split('\n')[0], {
        stderr,
      })
    }
    t.match(readFileSync(example.path('access.xml'), 'utf8'), 'tests="4" failures="1" errors="0"')

    // The same for a fix on each kind of resource: the provider must take it, and podmint must read it back.
    const member = 'serviceAccount:acme-prod.svc.id.goog[app/all]'
    const names = new Set(
      RESOURCE_KINDS.map(({ pattern }) =>
        pattern
          .replace(/\{(?:org_id|folder)\}/, '42')
          .replace('{project}', 'acme-prod')
          .replace('{service_account_id}', 'web-app@acme-prod.iam.gserviceaccount.com')
          .replace(/\{\w+\}/g, 'thing'),
      ),
    )
    const fixes = [...names].map((resource, at) =>
      asTerraform({
        resource,
        member,
        role: `roles/${resource.includes('/tables/') ? 'bigtable' : 'spanner'}.r${at}`,
      }),
    )
    const printed = /^ {4}resource [^]*?^ {4}\}$/m.exec(blocks('text')[1]!)![0].replace(/^ {4}/gm, '')
    writeFileSync(example.path('fixes.tf'), `${[printed, ...fixes].join('\n\n')}\n`)
    await example.plan()
    t.has(await example.sh(`terraform fmt -check\n${CHECK} plan.json`), { status: 0 })
    const { bindings } = JSON.parse(
      (await example.sh('podmint can-i --list --as app/all --policy plan.json --json')).stdout,
    )
    t.same(bindings.map(({ resource }: { resource: string }) => resource).sort(), [...names].sort())
  },
)

await t.test('a state is read, and a plan that deletes from it takes the binding away', async (t) => {
  const email = 'web-app@acme-prod.iam.gserviceaccount.com'
  const applied = (type: string, name: string, attributes: object) => ({
    mode: 'managed',
    type,
    name,
    provider: 'provider["registry.opentofu.org/hashicorp/google"]',
    instances: [{ schema_version: 0, attributes: { id: name, ...attributes } }],
  })
  const resources = [
    applied('google_pubsub_topic_iam_member', 'web_publishes', {
      project: 'acme-prod',
      topic: 'projects/acme-prod/topics/jobs',
      role: 'roles/pubsub.publisher',
      member: `serviceAccount:${email}`,
    }),
  ]
  writeFileSync(
    example.path('terraform.tfstate'),
    JSON.stringify({ version: 4, terraform_version: '1.11.5', serial: 1, lineage: 'a', resources }),
  )
  rmSync(example.path('fixes.tf'))
  await example.plan()
  t.match(await example.sh(`${CHECK} plan.json`), {
    status: 1,
    stdout: 'web_publishes: the plan deletes this binding',
  })
  await example.sh('terraform show -json > state.json')
  t.has(await example.sh(`${CHECK} state.json --policy plan.json`), { status: 1 })
  const link = "printf 'bindings: [{role: roles/iam.workloadIdentityUser, members: [allUsers]}]'"
  t.match(
    await example.sh(
      `${link} | podmint can-i pubsub.topics.publish projects/acme-prod/topics/jobs --as app/web -f k8s.yaml --policy state.json --policy -`,
    ),
    {
      status: 0,
      stdout: 'state.json: google_pubsub_topic_iam_member.web_publishes grants',
    },
  )
  for (const file of ['tfplan', 'main.tf', 'terraform.tfstate'])
    t.match(await example.sh(`${CHECK} ${file}`), { status: 2, stderr: 'terraform show -json' }, file)
})

await t.test('references are followed through variables, modules and data sources', async (t) => {
  const { sh, plan, path } = copyOf('test/clients/plans')
  await sh('terraform init')
  await plan()
  const canI = (args: string) => sh(`podmint can-i --policy plan.json ${args}`)
  const linked = '--as app/web --google-account web-app@demo.iam.gserviceaccount.com'
  const KEYS = 'projects/demo/locations/europe/keyRings/ring/cryptoKeys'
  const list = await canI(`--list --json ${linked}`)
  t.match(
    list.stderr,
    /1 of 9 IAM resources could not be resolved: google_pubsub_topic_iam_member.by_local\n/,
  )
  t.same(
    JSON.parse(list.stdout)
      .bindings.map(({ role, resource }: Record<string, string>) => `${role} ${resource}`)
      .sort(),
    [
      'projects/demo/roles/reportReader projects/_/buckets/reports',
      `roles/cloudkms.cryptoKeyEncrypter ${KEYS}/one`,
      `roles/cloudkms.cryptoKeyEncrypter ${KEYS}/two`,
      'roles/cloudtrace.agent projects/demo',
      'roles/monitoring.metricWriter projects/demo',
      'roles/pubsub.publisher projects/*/topics/*',
    ],
  )
  const provider =
    '--provider projects/1234567890/locations/global/workloadIdentityPools/on-prem/providers/kube'
  for (const [args, status] of [
    [`storage.objects.get gs://reports/public/a ${linked}`, 0],
    [`storage.objects.get gs://reports/private/a ${linked}`, 1],
    [`secretmanager.versions.access projects/demo/secrets/a ${linked}`, 1],
    [`pubsub.topics.publish projects/demo/topics/mail ${linked}`, 3],
    [`logging.logEntries.create projects/demo --as app/db ${provider}`, 0],
    [`logging.logEntries.create projects/demo --as shop/db ${provider}`, 1],
  ] as const) {
    const answer = await canI(args)
    t.equal(answer.status, status, args)
    t.notMatch(answer.stdout + answer.stderr, 'hunter2')
  }

  const edit = async (old: string, replacement: string) => {
    writeFileSync(
      path('main.tf'),
      readFileSync(path('main.tf'), 'utf8').replace(old, () => replacement),
    )
    await plan()
    return canI(`cloudtrace.traces.patch projects/demo ${linked}`)
  }
  const hidden = await edit(
    'service_account_id = google_service_account.web.name',
    'service_account_id = local.web.name',
  )
  t.equal(hidden.status, 3, 'a link through a local')
  const hint = /service_account_id = ".*?"/
    .exec(hidden.stdout)![0]
    .replace('PROJECT', 'demo')
    .replace('RESOURCE', 'local.web')
  t.equal((await edit('service_account_id = local.web.name', hint)).status, 0, 'and its hint works')
})

await t.test('a dynamic access block that the plan leaves out is not taken for no block', async (t) => {
  const { sh, plan, path } = copyOf('test/clients/plans/module')
  const member = 'serviceAccount:demo.svc.id.goog[app/web]'
  const statusWith = async (body: string) => {
    writeFileSync(
      path('main.tf'),
      `provider "google" { project = "demo" }
      resource "google_logging_project_sink" "s" {
        name        = "s"
        destination = "storage.googleapis.com/logs"
      }
      resource "google_project_iam_member" "m" {
        project = "demo"
        role    = "roles/editor"
        member  = "${member}"
      }
      resource "google_bigquery_dataset" "d" {
        dataset_id = "sales"
        ${body}
      }`,
    )
    await sh('terraform init')
    await plan()
    return (
      await sh(
        'podmint can-i bigquery.tables.getData projects/demo/datasets/sales --as app/web --policy plan.json',
      )
    ).status
  }
  const block = `dynamic "access" {
    for_each = distinct([google_logging_project_sink.s.writer_identity])
    content {
      role       = "OWNER"
      iam_member = access.value
    }
  }`
  t.same([await statusWith(''), await statusWith(block)], [0, 3])
})

await t.test('references may make podmint unable to tell, but never give another answer', async (t) => {
  const { plain, referring, existing, questions } = twins(9, 3)
  const { sh, plan, path } = copyOf('test/clients/plans/module')
  mkdirSync(path('pass'))
  writeFileSync(path('pass/main.tf'), PASS_MODULE)
  const answersTo = async (text: string) => {
    writeFileSync(path('main.tf'), text)
    await sh('terraform init')
    await plan()
    const { ask } = await accessTo(readFileSync(path('plan.json'), 'utf8'), ...existing)
    return questions.map(({ asked, ...question }) => ({ ...question, asked, outcome: ask(...asked).outcome }))
  }
  t.same(
    (await answersTo(plain)).filter(({ outcome, right }) => outcome !== right),
    [],
    'with known values',
  )
  const answers = await answersTo(referring)
  t.same(
    answers.filter(({ outcome, right }) => outcome !== right && outcome !== 'unknown'),
    [],
    'none differs',
  )
  t.same(
    answers.filter(({ outcome, mustAnswer }) => mustAnswer && outcome === 'unknown'),
    [],
    'doubt stays narrow',
  )
})
