import { existsSync } from 'node:fs'
import type { Cancel } from '../core/clock.ts'
import {
  type NameCheck,
  type NameProbeOptions,
  clusterDnsIn,
  nameCheck,
  startNameProbe,
} from '../diagnose/name-probe.ts'

export interface NameTarget {
  /** The value of --cluster-dns. */
  readonly clusterDns: string | undefined
  /** The metadata addresses. */
  readonly addresses: readonly string[]
}

const RESOLV_CONF = '/etc/resolv.conf'

/** Undefined unless the cluster's DNS server is known: no query goes to any other. */
export function nameCheckFor({ clusterDns, addresses }: NameTarget): NameCheck | undefined {
  const server = clusterDns === 'auto' ? existsSync(RESOLV_CONF) && clusterDnsIn(RESOLV_CONF) : clusterDns
  return server ? nameCheck(server, addresses) : undefined
}

export function watchMetadataName(options: NameTarget & Omit<NameProbeOptions, 'check'>): Cancel {
  const check = nameCheckFor(options)
  return check === undefined ? () => {} : startNameProbe({ ...options, check })
}
