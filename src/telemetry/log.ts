import { type Logger, pino } from 'pino'
import type { Log } from '../core/telemetry.ts'

/** Writes to stderr, which leaves stdout to a command's result: JSON lines, or readable ones on a terminal. */
export async function createLog(level: string): Promise<Log> {
  const destination = process.stderr.isTTY ? (await import('./pretty.ts')).prettyStream() : process.stderr
  const log: Logger = pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination,
  )
  return log
}
