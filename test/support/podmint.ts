// Runs the built program. Its stderr is also kept in .cache/output/, which CI searches for secrets.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, mkdirSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { until } from './wait.ts'

export const ROOT = resolve(import.meta.dirname, '../..')
export const PODMINT = join(ROOT, 'dist/podmint.js')

export function keepOutput(text: string) {
  mkdirSync(join(ROOT, '.cache/output'), { recursive: true })
  appendFileSync(join(ROOT, `.cache/output/${process.pid}.log`), text)
}

export interface Options {
  env?: NodeJS.ProcessEnv
  input?: string
  cwd?: string
}

export function spawnPodmint(args: string[], { env, input, cwd }: Options = {}) {
  const child = spawn(process.execPath, [PODMINT, ...args], {
    cwd,
    env: { ...process.env, ...env },
  })
  const output = { stdout: '', stderr: '' }
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text))
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text))
  child.stdin.on('error', () => {}).end(input)
  const ended = once(child, 'close').then(([status, signal]) => {
    keepOutput(output.stderr)
    return { status, signal, ...output }
  })
  const logs = () =>
    output.stderr
      .split('\n')
      .slice(0, -1)
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line))
  return {
    child,
    output,
    ended,
    logs,
    /** The first JSON log line with this message. */
    async logged(message: string) {
      const find = () => logs().find(({ msg }) => msg.startsWith(message))
      await until(`the log line "${message}"`, () => find() ?? child.exitCode !== null, 90_000).catch(
        () => {},
      )
      return find() ?? Promise.reject(new Error(`no log line "${message}" in:\n${output.stderr}`))
    },
    stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal)
      return ended
    },
  }
}

export const runPodmint = (args: string[], options?: Options) => spawnPodmint(args, options).ended

/** Starts a server command and waits for its `ready` log line, whose fields tell the ports. */
export async function startPodmint(
  t: { teardown(end: () => unknown): void },
  args: string[],
  options?: Options,
) {
  const podmint = spawnPodmint(args, options)
  t.teardown(() => podmint.stop('SIGKILL'))
  return { ...podmint, ready: await podmint.logged('ready') }
}
