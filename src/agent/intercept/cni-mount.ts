// A container's mount stays with the folder it was made from. If the node's /var/lib/cni/results is deleted or
// moved, and then made again, the daemon goes on reading the old one, and only a new container sees the new one.
import { readFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { type Cancel, type Clock, SECOND } from '../../base/core/clock.ts'
import type { Log } from '../../base/core/telemetry.ts'

const POLL_MS = 2 * SECOND

/** By its ID, each mount's place here and its source on the node. The kernel notes a move or deletion in the source. */
function readMounts(): Map<string, { point: string; source: string }> {
  const rows = readFileSync('/proc/self/mountinfo', 'utf8').split('\n')
  return new Map(
    rows.map((row) => {
      const [id = '', , , source = '', point = ''] = row.split(' ')
      return [id, { point: point.replaceAll('\\040', ' '), source }]
    }),
  )
}

/** Sends this process SIGTERM when a mount that holds one of the folders has lost its source. */
export function watchMounts(folders: readonly string[], clock: Clock, log: Log): Cancel {
  const atStart = [...readMounts()].filter(
    ([, { point }]) =>
      point.length > 1 && folders.some((folder) => `${resolve(folder)}/`.startsWith(`${point}/`)),
  )
  let cancel: Cancel = () => {}
  const check = (): void => {
    const now = readMounts()
    const [, replaced] = atStart.find(([id, { source }]) => (now.get(id)?.source ?? source) !== source) ?? []
    if (!replaced) return void (cancel = clock.after(POLL_MS, check))
    log.error(
      { mount: replaced.point },
      "the node's folder was replaced; ending, so that the kubelet mounts the new one",
    )
    process.kill(process.pid, 'SIGTERM')
  }
  if (atStart.length > 0) check()
  return () => cancel()
}
