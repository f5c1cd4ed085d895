import type { Cancel } from './clock.ts'
import type { Workload } from './workload.ts'

/** The two ends of a TCP connection. Addresses are canonical. */
export interface Connection {
  readonly address: string
  readonly port: number
  readonly localAddress: string
  readonly localPort: number
}

/** Whoever is at the far end of one connection. It never turns into another pod. */
export interface Caller {
  /** The workload, if it is known now beyond doubt. It does no I/O. */
  now(): Workload | undefined
  /** Waits a moment for the workload to become known, then fails with the reason. */
  identify(): Promise<Workload>
  close(): void
}

export interface Identifier {
  open(connection: Connection): Caller
  /** Calls back whenever an answer may have changed. */
  onChange(listener: () => void): Cancel
}

/** Receives a collection that is kept elsewhere: in the API server, or in manifests. */
export interface Mirror<T> {
  replace(items: readonly T[]): void
  put(item: T): void
  remove(item: T): void
  /** The source has been out of reach since `since`, on the scale of `Clock.now()`. */
  lost(since: number, reason: string): void
  /** The source is being followed again. */
  regained(): void
}

/** A pod sandbox's network, as the container runtime recorded it. */
export interface Attachment {
  readonly sandboxId: string
  /** Some runtimes leave it out. */
  readonly podUid: string | undefined
  readonly namespace: string
  readonly name: string
  readonly addresses: readonly string[]
  /** The node's side of the link: the veth, and the bridge if there is one. */
  readonly hostInterfaces: readonly string[]
  /** The MAC address of the pod's side. */
  readonly mac: string | undefined
  /** Higher is newer. */
  readonly order: number
}

/** The runtime's own record of which pod has which address. */
export interface Witness {
  /** Every complete record, stale ones included. A new array whenever the set changed. */
  attachments(): readonly Attachment[]
  /** The records have gone out of reach, so the last ones may be outdated. */
  readonly blind: boolean
  /** Catches up with the disk now, and tells the listeners if anything changed. */
  refresh(): void
  onChange(listener: () => void): Cancel
}

/** Told of pods that come and go, so that tokens are ready early and kept no longer than needed. */
export interface WorkloadObserver {
  /** A pod was newly scheduled here. */
  arrived(workload: Workload): void
  /** The pod ended, or its account changed. */
  left(podUid: string): void
}
