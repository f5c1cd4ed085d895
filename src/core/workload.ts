import { Failure, quotable } from './failure.ts'

export interface Named {
  readonly namespace: string
  readonly name: string
}

export interface Pod extends Named {
  readonly uid: string
  /** Empty for a static pod, which has no ServiceAccount. */
  readonly accountName: string
  /** In canonical form; empty until the API learns them. */
  readonly addresses: readonly string[]
  readonly hostNetwork: boolean
  readonly phase: 'live' | 'terminating' | 'finished'
}

export interface ServiceAccount extends Named {
  readonly uid: string
  /** What the annotations ask for, or why they are refused. */
  readonly link: Link | Failure
}

/** A caller's identity. A new object is made whenever the account changes. */
export interface Workload {
  readonly pod: Pod
  readonly account: ServiceAccount
}

export interface Link {
  /** The Google service account to impersonate. */
  readonly googleAccount?: string | undefined
  readonly quotaProject?: string | undefined
  readonly principalAsEmail: boolean
}

export const ANNOTATIONS = {
  googleAccount: 'iam.gke.io/gcp-service-account',
  quotaProject: 'iam.gke.io/credential-quota-project',
  principalAsEmail: 'iam.gke.io/return-principal-id-as-email',
} as const

const NAMESPACE = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/
const OBJECT_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/
const GOOGLE_ACCOUNT = /^[a-z0-9][a-z0-9._-]{0,99}@[a-z0-9][a-z0-9.-]{0,150}\.gserviceaccount\.com$/
/** An ID, one scoped to a domain, or a number. */
const PROJECT = /^([a-z0-9][a-z0-9.-]{0,62}:)?[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?$/

export const isNamespace = (text: string): boolean => NAMESPACE.test(text)
export const isObjectName = (text: string): boolean => OBJECT_NAME.test(text)
export const isGoogleAccount = (text: string): boolean => GOOGLE_ACCOUNT.test(text)
export const isProject = (text: string): boolean => PROJECT.test(text)

export function fullName({ namespace, name }: Named): string {
  return `${namespace}/${name}`
}

export function parseFullName(text: string): Named {
  const [namespace = '', name = '', ...rest] = text.split('/')
  if (rest.length > 0 || !isNamespace(namespace) || !isObjectName(name)) {
    throw new Failure('invalid', 'expected NAMESPACE/NAME in lower case, such as app/web')
  }
  return { namespace, name }
}

/** Annotations are users' text that ends up in URLs and headers, so only exact forms pass. */
export function readLink(account: Named, annotations: Readonly<Record<string, string>> = {}): Link | Failure {
  // Charts often render an unset value as an empty annotation.
  const googleAccount = annotations[ANNOTATIONS.googleAccount] || undefined
  const quotaProject = annotations[ANNOTATIONS.quotaProject] || undefined
  const principalAsEmail = annotations[ANNOTATIONS.principalAsEmail] || 'false'
  const refuse = (key: string, expected: string): Failure =>
    new Failure(
      'denied',
      `ServiceAccount ${fullName(account)}: the annotation ${key} is ` +
        `${quotable(JSON.stringify(annotations[key])).slice(0, 120)}; set it to ${expected}, or remove it`,
    )

  if (googleAccount !== undefined && !isGoogleAccount(googleAccount)) {
    return refuse(ANNOTATIONS.googleAccount, 'an address such as NAME@PROJECT.iam.gserviceaccount.com')
  }
  if (quotaProject !== undefined && !isProject(quotaProject)) {
    return refuse(ANNOTATIONS.quotaProject, 'a project ID or number')
  }
  if (principalAsEmail !== 'true' && principalAsEmail !== 'false') {
    return refuse(ANNOTATIONS.principalAsEmail, '"true" or "false"')
  }
  return { googleAccount, quotaProject, principalAsEmail: principalAsEmail === 'true' }
}

export function linkOf({ link }: ServiceAccount): Link {
  if (link instanceof Failure) throw link
  return link
}

/** Equal for two states of an account exactly when they get the same tokens and answers. */
export function accountKey(account: ServiceAccount): string {
  const { link } = account
  return JSON.stringify([fullName(account), account.uid, link instanceof Failure ? link.message : link])
}
