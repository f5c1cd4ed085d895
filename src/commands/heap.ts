import { setFlagsFromString } from 'node:v8'

const FLAGS = ['--semi-space-growth-factor=1', '--heap-growing-percent=20', '--no-maglev']

/**
 * V8 sizes its heap for the machine, and connection churn then doubles a server's memory. These flags
 * make it collect sooner; NODE_OPTIONS does not take them. They are set once the code has loaded,
 * because any change of flags voids all saved bytecode, Node's own too.
 */
export function keepHeapSmall(): void {
  setImmediate(() => {
    for (const flag of FLAGS) setFlagsFromString(flag)
  })
}
