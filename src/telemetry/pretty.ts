import pretty, { type PrettyStream } from 'pino-pretty'

export function prettyStream(): PrettyStream {
  return pretty({ destination: process.stderr, singleLine: true, translateTime: 'SYS:HH:MM:ss' })
}
