import { join } from 'node:path'
import t from 'tap'
import { readRecording } from '../../../src/tools/offline/gateway/recorded-uses.ts'
import { FORMATS, suggest } from '../../../src/tools/offline/gateway/suggest.ts'
import { WEB, scratch } from '../fixtures.ts'

await t.test('suggest', async (t) => {
  const files = scratch(t)
  const BUCKET = 'projects/_/buckets/reports'
  const line = (permission: string, resource: string, member = WEB) =>
    JSON.stringify({ method: 'any', member, permission, resource })
  const suggested = async (...lines: string[]) =>
    suggest(await readRecording([files.save(lines.join('\n'), 'calls.jsonl')]))
  const rolesOf = async (...lines: string[]) =>
    (await suggested(...lines)).bindings.map(({ role, resource }) => `${role} ${resource}`)

  await t.test('it gives the least roles, on the narrowest resources', async (t) => {
    const [get, create, remove] = ['get', 'create', 'delete'].map((verb) =>
      line(`storage.objects.${verb}`, `${BUCKET}/objects/${verb} it`),
    ) as [string, string, string]
    t.same(await rolesOf(get, get), [`roles/storage.objectViewer ${BUCKET}`])
    t.same(await rolesOf(get, create), [
      `roles/storage.objectCreator ${BUCKET}`,
      `roles/storage.objectViewer ${BUCKET}`,
    ])
    t.same(await rolesOf(get, create, remove), [`roles/storage.objectUser ${BUCKET}`])
    t.same(await rolesOf(line('secretmanager.versions.access', 'projects/demo/secrets/db/versions/1')), [
      'roles/secretmanager.secretAccessor projects/demo/secrets/db',
    ])
    const publish = line('pubsub.topics.publish', 'projects/demo/topics/events')
    t.same(await rolesOf(publish), ['roles/pubsub.publisher projects/demo/topics/events'])
    t.same(await rolesOf(publish, line('pubsub.topics.create', 'projects/demo')), [
      'roles/pubsub.editor projects/demo',
    ])
    t.same(
      await rolesOf(line('pubsub.subscriptions.create', 'projects/demo/subscriptions/s')),
      ['roles/pubsub.editor projects/demo'],
      'a binding goes where Google judges the permission',
    )
  })

  await t.test('it never makes anything public, and says what it left out', async (t) => {
    t.match(
      await suggested(line('storage.objects.get', BUCKET, 'allUsers'), line('made.up.verb', 'projects/demo')),
      {
        bindings: { length: 0 },
        notes: [/without a token/, /no predefined role with made.up.verb/],
      },
    )
  })

  await t.test('it prints gcloud and Terraform', async (t) => {
    const { bindings } = await suggested(line('storage.objects.get', BUCKET))
    t.match(
      FORMATS.gcloud(bindings),
      'gcloud storage buckets add-iam-policy-binding gs://reports --role=roles/storage.objectViewer',
    )
    t.match(FORMATS.terraform(bindings), /^resource "google_storage_bucket_iam_member" .*bucket = "reports"/s)
  })

  await t.test('each Terraform resource has a label of its own', async (t) => {
    const secrets = ['a/secrets/my-data', 'a/secrets/my_data', 'b/secrets/my-data']
    const { bindings } = await suggested(
      ...secrets.map((name) => line('secretmanager.versions.access', `projects/${name}`)),
    )
    t.equal(new Set(FORMATS.terraform(bindings).match(/^resource .*/gm)).size, 3)
  })

  await t.test('a torn line costs only itself, and a huge one is refused', async (t) => {
    const [torn, next] = [
      line('storage.objects.create', BUCKET).slice(0, 30),
      line('storage.objects.get', BUCKET),
    ]
    for (const lines of [[torn, next], [torn + next], [next.slice(30), next]])
      t.match(await suggested(...lines), {
        bindings: { 0: { role: 'roles/storage.objectViewer' }, length: 1 },
        notes: [/calls.jsonl:1: this line is cut short/],
      })
    await t.rejects(suggested(next, 'x'.repeat(2 ** 21)), {
      kind: 'invalid',
      message: /:1: the next line is longer than 1 MiB/,
    })
  })

  await t.test(
    'log lines, CRLF and a BOM are read past; other text is an error that names its line',
    async (t) => {
      const call = line('storage.objects.get', BUCKET)
      t.same(await rolesOf(`\uFEFF${call}\r`, '', '{"level":"info","msg":"ready"}\r'), await rolesOf(call))
      await t.rejects(suggested(call, 'resources: []'), {
        kind: 'invalid',
        message: /calls.jsonl:2: expected a line/,
      })
      await t.rejects(readRecording([join(files.folder, 'absent')]), {
        kind: 'invalid',
        message: /absent: ENOENT/,
      })
    },
  )
})
