import { TOKEN_PATH, get } from '../support/http.ts'
import { describeToken } from '../support/offline-token.ts'
import { startPodmint } from '../support/podmint.ts'
import { sample } from '../support/telemetry.ts'
import { until } from '../support/wait.ts'
import { type Teardown, serveArgs } from './api-server.ts'

export const PATIENCE_MS = 90_000

/** A path whose token no request has asked for before, unless it used the same word. */
export const coldPath = (word: string) => `${TOKEN_PATH}?scopes=https://www.googleapis.com/auth/${word}`

/** `podmint serve`, and the ways in which the suites ask it. `from` is a pod's address. */
export async function startDaemon(t: Teardown, api: { kubeconfig: string }, ...flags: string[]) {
  const podmint = await startPodmint(t, serveArgs(api, ...flags))
  const port = podmint.ready.listen.split(':').at(-1)
  const ask = (from: string, path = TOKEN_PATH) =>
    get(`http://${from.includes(':') ? '[::1]' : '127.0.0.1'}:${port}`, path, { from })
  const admin = (path: string) => get(`http://${podmint.ready.adminListen}`, path)
  const metric = async (series: string) => sample((await admin('/metrics')).text, series)

  /** The first token that comes. As Google's clients do, it tries again after a 503 alone. */
  async function token(from: string, path?: string) {
    const answered = async () => {
      const reply = await ask(from, path)
      if (reply.status === 503) throw new Error(reply.text)
      return reply
    }
    const reply = await until(`a token for ${from}`, answered, PATIENCE_MS)
    if (reply.status !== 200) throw new Error(`${from} got ${reply.status}: ${reply.text}`)
    const value: string = reply.json.access_token
    return { value, ...describeToken(value) }
  }

  const reaches = (series: string, value: number) =>
    until(`${series} to be ${value}`, async () => (await metric(series)) === value, PATIENCE_MS, 100)

  return { ...podmint, ask, admin, metric, token, reaches }
}

export type Daemon = Awaited<ReturnType<typeof startDaemon>>
