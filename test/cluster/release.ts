// The chart in the sandbox, and the callers that try it.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'

/** Stand-ins, from the ranges kept for documentation. */
export const METADATA = { 4: '192.0.2.254', 6: '2001:db8::254' }
export const LISTENER = { 4: '192.0.2.252', 6: '2001:db8::252' }

/** All that the sandbox needs beyond the chart's defaults. */
export const SANDBOX_VALUES = [
  '--set=image.tag=sandbox',
  `--set=metadataAddresses={${METADATA[4]},${METADATA[6]}}`,
]

const CALLER = readFileSync(join(import.meta.dirname, 'caller.cjs'), 'utf8')

/** The command that runs caller.cjs. */
export function caller(mode: 'once' | 'loop' | 'twice' | 'google', options: object = {}) {
  return ['node', '-e', CALLER, mode, JSON.stringify(options)]
}
