import { LRUCache } from 'lru-cache'
import type { Attachment } from '../core/identity.ts'
import { type Pod, fullName } from '../core/workload.ts'
import { Sandboxes } from './sandboxes.ts'

export type Claim =
  /** The runtime says so. The API may not have shown the pod yet. */
  | { readonly by: 'witness'; readonly uid: string; readonly sandboxId: string }
  /** A record that names no pod for certain. It still shows that the API's claim is not to be trusted. */
  | { readonly by: 'nameless'; readonly sandboxId: string }
  /** `doubtful`: the pod is on its way out, and another that has no address yet may have been given this one. */
  | { readonly by: 'api'; readonly uid: string; readonly doubtful: boolean }
  /** `former`: the API shows a pod here whose record is gone. */
  | { readonly by: 'node' | 'nobody' | 'former' | 'several' }

// More pods than can come and go on a node while its watch is behind.
const DEPARTED_REMEMBERED = 1024

/** Who has which address, from the unfinished pods of this node and the runtime's records. */
export class AddressBook {
  readonly #pods = new Map<string, Pod>()
  readonly #listed = new Map<string, Set<Pod>>()
  readonly #sandboxes = new Sandboxes()
  /** Pods that have or had a record. Their address in the API no longer counts. */
  readonly #witnessed = new Set<string>()
  #recorded = new Set<string>()
  #hadRecords = false
  /** Pods whose record went while the API did not show them. A late watch may yet do so. */
  readonly #departed = new LRUCache<string, true>({ max: DEPARTED_REMEMBERED })
  /** Records without a UID, each with the pod that it is known to be of. */
  readonly #owners = new WeakMap<Attachment, string | undefined>()
  /** Each state of a pod vouches for one sandbox. The next of that name and address may be a successor's. */
  readonly #vouched = new WeakMap<Pod, string>()

  put(pod: Pod): void {
    const isNew = !this.#pods.has(pod.uid)
    this.#unlist(pod.uid)
    this.#pods.set(pod.uid, pod)
    for (const address of pod.addresses)
      this.#listed.set(address, (this.#listed.get(address) ?? new Set()).add(pod))
    if (this.#departed.delete(pod.uid) || this.#recorded.has(pod.uid)) this.#witnessed.add(pod.uid)
    // A pod on its way out gets no new sandbox.
    if (isNew || pod.phase === 'live') this.#vouch(pod)
  }

  remove(uid: string): void {
    this.#unlist(uid)
    this.#pods.delete(uid)
    this.#witnessed.delete(uid)
  }

  /** `podsAreCurrent`: the pod watch is up, so the pod that has a record's name is not a predecessor. */
  record(attachments: readonly Attachment[], podsAreCurrent: boolean): void {
    this.#sandboxes.update(attachments)
    const recorded = new Set(attachments.flatMap(({ podUid }) => podUid ?? []))
    for (const uid of this.#recorded)
      if (!recorded.has(uid) && !this.#pods.has(uid)) this.#departed.set(uid, true)
    for (const uid of recorded) if (this.#pods.has(uid)) this.#witnessed.add(uid)
    this.#recorded = recorded

    const nameless = attachments.filter((record) => record.podUid === undefined && !this.#owners.has(record))
    for (const record of nameless.sort((a, b) => b.order - a.order)) {
      this.#owners.set(record, undefined)
      const pod = podsAreCurrent ? this.#named(record) : undefined
      if (pod?.phase !== 'live') continue
      if (this.#lacksAddress(pod)) this.#settle(record, pod)
      else this.#vouch(pod)
    }
    // What the API said while the folder could not be read has not been held against its records yet.
    if (!this.#hadRecords && podsAreCurrent) {
      for (const pod of this.#pods.values()) if (pod.phase === 'live') this.#vouch(pod)
    }
    this.#hadRecords = attachments.length > 0
  }

  claimOn(address: string): Claim {
    const records = this.#sandboxes.at(address)
    const [record] = records
    if (record === undefined) return this.#claimInApi(address, records)
    const { sandboxId } = record
    if (records.every((other) => other.sandboxId === sandboxId)) {
      const uid = this.#ownerOf(record)
      return uid === undefined ? { by: 'nameless', sandboxId } : { by: 'witness', uid, sandboxId }
    }
    // Equally new records decide nothing, and each is a live claim until the API shows its pod elsewhere.
    if (records.some((rival) => this.#named(rival)?.addresses.length === 0)) return { by: 'several' }
    return this.#claimInApi(address, records)
  }

  /** Pods with an address of their own that the runtime has recorded nothing about. */
  countUnwitnessed(): number {
    const unwitnessed = ({ uid, hostNetwork, addresses, phase, accountName }: Pod): boolean =>
      phase === 'live' &&
      !hostNetwork &&
      accountName !== '' &&
      addresses.length > 0 &&
      !this.#witnessed.has(uid)
    return [...this.#pods.values()].filter(unwitnessed).length
  }

  #claimInApi(address: string, tied: readonly Attachment[]): Claim {
    const listed = [...(this.#listed.get(address) ?? [])]
    if (listed.some(({ hostNetwork }) => hostNetwork)) return { by: 'node' }
    const [pod, ...others] = listed.filter(({ uid }) =>
      tied.length > 0 ? tied.some((record) => this.#ownerOf(record) === uid) : !this.#witnessed.has(uid),
    )
    if (pod === undefined) return { by: listed.length > 0 ? 'former' : 'nobody' }
    if (others.length > 0) return { by: 'several' }
    const doubtful =
      pod.phase === 'terminating' && [...this.#pods.values()].some((other) => this.#lacksAddress(other))
    return { by: 'api', uid: pod.uid, doubtful }
  }

  #lacksAddress({ uid, hostNetwork, addresses }: Pod): boolean {
    return !hostNetwork && addresses.length === 0 && !this.#witnessed.has(uid)
  }

  #ownerOf(record: Attachment): string | undefined {
    return record.podUid ?? this.#owners.get(record)
  }

  #named({ namespace, name }: Attachment): Pod | undefined {
    const [pod, ...others] = [...this.#pods.values()].filter(
      (known) => known.name === name && known.namespace === namespace && !known.hostNetwork,
    )
    return others.length === 0 ? pod : undefined
  }

  /** A record without a UID is of the pod that the API shows with the same name and address. */
  #vouch(pod: Pod): void {
    for (const record of pod.addresses.flatMap((address) => this.#sandboxes.at(address))) {
      if (record.podUid === undefined && fullName(record) === fullName(pod)) this.#settle(record, pod)
    }
  }

  #settle(record: Attachment, pod: Pod): void {
    if ((this.#vouched.get(pod) ?? record.sandboxId) !== record.sandboxId) return
    this.#vouched.set(pod, record.sandboxId)
    this.#owners.set(record, pod.uid)
    this.#witnessed.add(pod.uid)
  }

  #unlist(uid: string): void {
    const pod = this.#pods.get(uid)
    if (pod === undefined) return
    for (const address of pod.addresses) {
      const claimants = this.#listed.get(address)
      claimants?.delete(pod)
      if (claimants?.size === 0) this.#listed.delete(address)
    }
  }
}
