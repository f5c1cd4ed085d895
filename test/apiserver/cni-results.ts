import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

/** Plays the container runtime's part in a CNI result cache. */
export function cniResults(folder: string) {
  mkdirSync(folder)
  return {
    flag: `--cni-cache=${folder}`,
    /** Gives the function that tears the pod's network down again. */
    attach({ metadata: { namespace, name, uid } }: any, address: string, { withUid = true } = {}) {
      const file = join(folder, `pods-${uid}-eth0`)
      const cniArgs = Object.entries({
        K8S_POD_NAMESPACE: namespace,
        K8S_POD_NAME: name,
        K8S_POD_UID: withUid ? uid : undefined,
      })
      const result = { ips: [{ address: `${address}/8` }] }
      writeFileSync(
        file,
        JSON.stringify({ kind: 'cniCacheV1', containerId: uid, ifName: 'eth0', cniArgs, result }),
      )
      return () => rmSync(file)
    },
  }
}
