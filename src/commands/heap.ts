import { setFlagsFromString } from 'node:v8'

/**
 * V8 sizes its heap for the machine, and connection churn then doubles a server's memory. These make
 * it collect sooner. They cannot go in NODE_OPTIONS, and must be set before the server's code loads.
 */
export function keepHeapSmall(): void {
  for (const flag of ['--semi-space-growth-factor=1', '--heap-growing-percent=20', '--no-maglev'])
    setFlagsFromString(flag)
}
