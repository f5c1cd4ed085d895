// What the daemon costs as the cluster grows, and as its node does.
import { setTimeout as pause } from 'node:timers/promises'
import { TOKEN_PATH } from '../test/support/http.ts'
import { pinThisProcess, printTable, spread, withTeardown, wrk } from './measure.ts'
import { inParallel, setStage } from './stage.ts'

pinThisProcess()
await withTeardown(async (t) => {
  const stage = await setStage(t)
  const { api, sts } = stage
  const calls = () => [api.daemonRequests().length, sts.exchanges] as const
  const rows: (string | number)[][] = []

  /** Three fresh daemons: each starts, gives every pod its token, idles 10 s, then takes full load. */
  async function measure(name: string) {
    const columns: number[][] = [[], [], [], [], [], []]
    for (let run = 0; run < 3; run++) {
      const before = calls()
      const daemon = await stage.startDaemon()
      await daemon.warm()
      await pause(2000)
      const warm = calls()
      await pause(10_000)
      const idle = calls()
      const atRest = daemon.memory().now
      await wrk(daemon.url + TOKEN_PATH)
      const microseconds = 1e6 / (await wrk(daemon.url + TOKEN_PATH))
      const figures = [
        atRest,
        daemon.memory().peak,
        microseconds,
        warm[0] - before[0],
        warm[1] - before[1],
        idle[0] + idle[1] - warm[0] - warm[1],
      ]
      for (const [index, figure] of figures.entries()) columns[index]!.push(figure)
      await daemon.stop()
    }
    console.error(`measured: ${name}: ${columns.map((values) => spread(values, 1)).join(', ')}`)
    rows.push([name, ...columns.map((values, index) => spread(values, index < 3 ? 1 : 0))])
  }

  await stage.growTo(110)
  await measure('110 pods')
  await inParallel(0, 30_000, async (index) => {
    const name = `other-${index % 100}/account-${index}`
    await api.account(name)
    if (index < 10_000)
      await api.pod(name, `account-${index}`, [], { spec: { nodeName: `node-${2 + (index % 100)}` } })
  })
  await measure('and 30,000 ServiceAccounts, 10,000 pods elsewhere')
  await stage.growTo(1100)
  await measure('1,100 pods, in that cluster')
  printTable(
    ['Node', 'MiB at rest', 'Peak MiB', 'µs a request', 'API requests', 'Exchanges', 'Calls while idle'],
    rows,
  )
})
