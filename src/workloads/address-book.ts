import type { Attachment } from '../core/identity.ts'
import { type Pod, fullName } from '../core/workload.ts'
import { Sandboxes } from './sandboxes.ts'

export type Claim =
  /** The runtime says so. The API may not have shown the pod yet. */
  | { readonly by: 'witness'; readonly uid: string }
  /** `doubtful`: the pod is on its way out, and another that has no address yet may have been given this one. */
  | { readonly by: 'api'; readonly uid: string; readonly doubtful: boolean }
  | { readonly by: 'node' | 'nobody' | 'several' }

/** Who has which address, from the unfinished pods of this node and the runtime's records. */
export class AddressBook {
  readonly #pods = new Map<string, Pod>()
  readonly #listed = new Map<string, Set<Pod>>()
  readonly #sandboxes = new Sandboxes()
  /** Pods that have or had a record. Their address in the API no longer counts. */
  readonly #witnessed = new Set<string>()
  #recorded = new Set<string>()
  /** Records without a UID, each with the pod that it is known to be of. */
  #nameless = new Map<Attachment, string | undefined>()

  put(pod: Pod): void {
    this.#unlist(pod.uid)
    this.#pods.set(pod.uid, pod)
    for (const address of pod.addresses)
      this.#listed.set(address, (this.#listed.get(address) ?? new Set()).add(pod))
    if (this.#recorded.has(pod.uid)) this.#witnessed.add(pod.uid)
    this.#matchNameless()
  }

  remove(uid: string): void {
    this.#unlist(uid)
    this.#pods.delete(uid)
    this.#witnessed.delete(uid)
  }

  /** `podsAreCurrent`: the pod watch is up, so a pod that waits for its network is not a predecessor. */
  record(attachments: readonly Attachment[], podsAreCurrent: boolean): void {
    this.#sandboxes.update(attachments)
    this.#recorded = new Set(attachments.flatMap(({ podUid }) => podUid ?? []))
    for (const uid of this.#recorded) if (this.#pods.has(uid)) this.#witnessed.add(uid)

    const earlier = this.#nameless
    this.#nameless = new Map()
    for (const attachment of attachments.filter(({ podUid }) => podUid === undefined)) {
      const isNew = !earlier.has(attachment)
      this.#settle(
        attachment,
        isNew && podsAreCurrent ? this.#awaitingNetwork(attachment) : earlier.get(attachment),
      )
    }
    this.#matchNameless()
  }

  claimOn(address: string): Claim {
    const records = this.#sandboxes.at(address)
    if (records.length > 0) {
      const [uid, ...others] = new Set(records.map((record) => record.podUid ?? this.#nameless.get(record)))
      if (others.length > 0) return { by: 'several' }
      // A record that names no pod for certain still shows that the API's claim is not to be trusted.
      return uid === undefined ? { by: 'nobody' } : { by: 'witness', uid }
    }

    const listed = [...(this.#listed.get(address) ?? [])]
    if (listed.some(({ hostNetwork }) => hostNetwork)) return { by: 'node' }
    const [pod, ...others] = listed.filter(({ uid }) => !this.#witnessed.has(uid))
    if (pod === undefined) return { by: 'nobody' }
    if (others.length > 0) return { by: 'several' }
    const doubtful =
      pod.phase === 'terminating' && [...this.#pods.values()].some((other) => this.#lacksAddress(other))
    return { by: 'api', uid: pod.uid, doubtful }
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

  #lacksAddress({ uid, hostNetwork, addresses }: Pod): boolean {
    return !hostNetwork && addresses.length === 0 && !this.#witnessed.has(uid)
  }

  /** A name alone may be that of a pod's predecessor or successor, unless that very pod was waiting for a network. */
  #awaitingNetwork(attachment: Attachment): string | undefined {
    const [pod, ...others] = [...this.#pods.values()].filter(
      (known) => fullName(known) === fullName(attachment),
    )
    return pod?.phase === 'live' && others.length === 0 && this.#lacksAddress(pod) ? pod.uid : undefined
  }

  /** Otherwise a record without a UID is of the pod that the API shows with the same name and address. */
  #matchNameless(): void {
    for (const [attachment, uid] of this.#nameless) {
      if (uid !== undefined) continue
      const agrees = (pod: Pod): boolean =>
        fullName(pod) === fullName(attachment) && !this.#witnessed.has(pod.uid)
      const listed = attachment.addresses.flatMap((address) => [...(this.#listed.get(address) ?? [])])
      this.#settle(attachment, listed.find(agrees)?.uid)
    }
  }

  #settle(attachment: Attachment, uid: string | undefined): void {
    this.#nameless.set(attachment, uid)
    if (uid !== undefined && this.#pods.has(uid)) this.#witnessed.add(uid)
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
