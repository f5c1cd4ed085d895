import { SECOND } from '../core/clock.ts'
import { parseFullName } from '../core/workload.ts'
import { defineCommand, integer, optional, withDefault } from './command.ts'
import { kubeconfig } from './flags.ts'

export const command = defineCommand({
  flags: {
    kubeconfig,
    daemonSet: withDefault(
      optional({ value: 'NS/NAME', help: "podmint's DaemonSet", parse: parseFullName }),
      'podmint/podmint',
    ),
    timeout: withDefault(
      optional({ value: 'SECONDS', help: 'how long to wait for the nodes', parse: integer(1, 86_400) }),
      '180',
    ),
  },
  examples: ['podmint uninstall --daemon-set podmint/podmint'],

  async run(values) {
    const { uninstallEverywhere } = await import('../compose/uninstall.ts')
    const nodes = await uninstallEverywhere(values.kubeconfig, values.daemonSet, values.timeout * SECOND)
    console.log(`Took the rules and the label off ${nodes} node(s). The DaemonSet can now be deleted.`)
  },
})
