// How long `podmint doctor` takes on a healthy install in the sandbox cluster. Needs root.
import { CHART, pod, startCluster } from '../test/cluster/harness.ts'
import { SANDBOX_VALUES } from '../test/cluster/release.ts'
import { PODMINT } from '../test/support/podmint.ts'
import { printTable, spread, withTeardown } from './measure.ts'

const ROUNDS = 7

await withTeardown(async (t) => {
  const cluster = await startCluster(t)
  const waiting = ['--wait', '--wait-for-jobs']
  await cluster.helm(
    'install',
    'podmint',
    CHART,
    '-n=podmint',
    '--create-namespace',
    ...waiting,
    ...SANDBOX_VALUES,
  )
  await cluster.apply(pod('web'))
  await cluster.untilPhase('web', 'Running')

  const rows = []
  for (const args of [['doctor'], ['doctor', '--pod=default/web']]) {
    const seconds = []
    for (let round = 0; round < ROUNDS; round++) {
      const start = performance.now()
      await cluster.nodes[0].run(['node', PODMINT, ...args])
      seconds.push((performance.now() - start) / 1000)
    }
    rows.push([`\`podmint ${args.join(' ')}\``, spread(seconds, 1)])
  }
  printTable(['Command', 'Seconds'], rows)
})
