import { isObjectName } from '../core/workload.ts'
import { defineCommand, matching, optional, required, withDefault } from './command.ts'
import * as shared from './flags.ts'
import { keepHeapSmall } from './heap.ts'

export const command = defineCommand({
  flags: {
    kubeconfig: shared.kubeconfig,
    nodeName: required(
      optional({
        value: 'NAME',
        help: 'the node whose pods to serve',
        parse: matching(isObjectName, "a node's name"),
      }),
    ),
    listen: withDefault(shared.listen, '127.0.0.1:9880'),
    adminListen: withDefault(shared.adminListen, '127.0.0.1:9881'),
    ...shared.siteFlags,
    ...shared.providerFlags,
    ...shared.serverFlags,
    cniCache: withDefault(
      optional({
        value: 'DIR',
        help: "the runtime's CNI result cache, used when it is there",
        parse: shared.parsePath,
      }),
      '/var/lib/cni/results',
    ),
    logLevel: shared.logLevel,
  },
  examples: ['podmint serve --kubeconfig ~/.kube/config --node-name worker-1'],
  async run(values) {
    const site = shared.siteOf(values)
    keepHeapSmall()
    const { runDaemon } = await import('../compose/daemon.ts')
    await runDaemon({ ...values, site, allowHosts: values.allowHost })
  },
})
