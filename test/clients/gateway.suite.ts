// Apps that use Google's own clients, unchanged, through `podmint exec` and its gateway, against real emulators.
import { execFile } from 'node:child_process'
import { readFileSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import t from 'tap'
import { scratch } from '../offline/fixtures.ts'
import { PODMINT, ROOT, runPodmint } from '../support/podmint.ts'
import { APPS, LINK, SERVICE_ACCOUNT, STEPS } from './gateway/apps.ts'
import { startEmulators } from './gateway/emulators.ts'
import { GCLOUD, GCLOUD_ENV, installed } from './installed.ts'

const files = scratch(t)
const flags = [
  ...(await startEmulators(t)),
  `--secret=db-password=${files.save('swordfish', 'secret')}`,
  '--as=app/web',
  `--manifests=${files.save(SERVICE_ACCOUNT, 'manifests.yaml')}`,
]
const gcloudEnv = { ...GCLOUD_ENV, PATH: `${process.env.PATH}:${dirname(GCLOUD)}` }

/** One file for each grant, as they add up. */
const policyFlags = Object.fromEntries(
  Object.entries({
    link: LINK,
    // Without its grant, nothing else would mention the bucket, and podmint could not tell.
    bucket: { resources: [{ name: 'projects/_/buckets/reports' }] },
    ...Object.fromEntries(Object.entries(STEPS).map(([step, [, , grant]]) => [step, { resources: [grant] }])),
  }).map(([name, policy]) => [name, `--policy=${files.save(policy, `${name}.yaml`)}`]),
)
const grantsWithout = (step?: string) =>
  Object.entries(policyFlags).flatMap(([name, flag]) => (name === step ? [] : [flag]))

t.jobs = 2
for (const [name, { command, denial }] of Object.entries(APPS)) {
  const env = name === 'gcloud' ? gcloudEnv : {}
  const run = (more: string[], steps: string[]) =>
    runPodmint(['exec', ...flags, ...more, '--', ...command, ...steps], { env })

  void t.test(name, async (t) => {
    const granted = await run(grantsWithout(), Object.keys(STEPS))
    t.equal(granted.status, 0, 'with the grants, all five steps run', { stderr: granted.stderr })
    t.notMatch(granted.stderr, '"level":', 'and nothing is denied on the side')
    t.match(
      granted.stdout.trim().split('\n'),
      Object.values(STEPS).map(([printed]) => printed),
    )

    for (const [step, [, permission]] of Object.entries(STEPS)) {
      const { status, stderr } = await run(grantsWithout(step), [step])
      const lines = stderr.split('\n')
      const isPodmints = (line: string) => line.startsWith('{"level"')
      t.not(status, 0, `${step} fails without its grant`)
      t.match(lines.filter((line) => !isPodmints(line)).join('\n'), denial, "with the library's own error")
      t.match(lines.filter(isPodmints).join('\n'), `nothing grants ${permission}`, 'and the log explains it')
    }

    const calls = join(files.folder, `${name}.jsonl`)
    const learning = await run([`--calls=${calls}`], ['upload', 'stream'])
    t.equal(learning.stdout, '600000\nstreamed\n', 'with no policy, it uploads, copies and subscribes', {
      stderr: learning.stderr,
    })
    t.notMatch(learning.stderr, '"level":', 'and podmint has nothing to warn of')
    t.match(readFileSync(calls, 'utf8'), /storage\.objects\.create.*pubsub\.subscriptions\.consume/s)
  })
}

void t.test('the pytest recipe passes', async (t) => {
  symlinkSync(PODMINT, join(files.folder, 'podmint'))
  const env = { ...process.env, PATH: `${files.folder}:${process.env.PATH}`, PYTHONDONTWRITEBYTECODE: '1' }
  const args = ['-m', 'pytest', '-p', 'no:cacheprovider', join(ROOT, 'examples/gateway/test_app.py')]
  const { stdout } = await promisify(execFile)(installed('gateway/python/bin/python'), args, { env })
  t.match(stdout, '2 passed')
})
