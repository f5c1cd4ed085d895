import { Failure, quotable } from '../../../base/core/failure.ts'

const MAX_NAME_LENGTH = 2048
const PAIRS =
  /^(?:(?:organizations|folders)\/\d+|projects\/(?:[a-z0-9][a-z0-9.:-]*(?:\/global(?=\/))?|-(?=\/serviceAccounts\/)))(?:\/rrsets\/[^\s/]+\/[A-Z]+|\/[a-zA-Z]+\/[^\s/]+)*$/
// The names of objects and managed folders hold slashes of their own.
const IN_STORAGE =
  /^(projects\/_\/buckets\/(?:\*|[a-z0-9][a-z0-9._-]*))(?:\/(objects|managedFolders)\/(.+))?$/s

export const isResourceName = (name: string): boolean =>
  name.length <= MAX_NAME_LENGTH &&
  (PAIRS.test(name) || (IN_STORAGE.test(name) && !name.startsWith('projects/_/buckets/*')))

export const isProjectName = (name: string): boolean => /^projects\/[^/]+$/.test(name)
export const isFolderOrOrganization = (name: string): boolean =>
  /^(?:folders|organizations)\/[^/]+$/.test(name)
export const isContainer = (name: string): boolean => isProjectName(name) || isFolderOrOrganization(name)
export const isInBucket = (name: string): boolean => name.startsWith('projects/_/buckets/')
/** Takes the name of a bucket, or of something in one. */
export const bucketOf = (name: string): string => name.split('/', 4).join('/')

/** A source writes `*` for each part of a name that it does not know. */
export const isUnresolvedName = (name: string): boolean => name.includes('*') || name.startsWith('(')

export const accountName = (email: string): string => `projects/-/serviceAccounts/${email}`
export const accountEmailOf = (name: string): string | undefined =>
  /^projects\/[^/]+\/serviceAccounts\/([^/]+)$/.exec(name)?.[1]

/** The relative name, from that, a full name or a gs:// URL. */
export function parseResourceName(text: string): string {
  const name = text
    .replace(/^\/\/[a-z]+\.googleapis\.com\//, '')
    .replace(/^gs:\/\/([^/]*)\/?$/, 'projects/_/buckets/$1')
    .replace(/^gs:\/\/([^/]*)\//, 'projects/_/buckets/$1/objects/')
    .replace(/^(projects\/_\/buckets\/[^/]+\/managedFolders\/.+)\/$/, '$1')
  if (isResourceName(name)) return name
  throw new Failure(
    'invalid',
    `"${quotable(text).slice(0, 200)}" is not a resource name; expected one such as projects/ID, projects/ID/topics/TOPIC or projects/_/buckets/BUCKET`,
  )
}

/** The resources that this one lies in by its name alone, nearest first. */
export function containersOf(name: string): string[] {
  const [, bucket, collection, path = ''] = IN_STORAGE.exec(name) ?? []
  const parts = (bucket === undefined ? name : path).split('/')
  const prefixes = parts.map((_, length) => parts.slice(0, length).join('/')).slice(1)
  if (bucket === undefined)
    return prefixes.filter((prefix, index) => index % 2 === 1 && prefix !== 'projects/-').reverse()
  if (collection === undefined) return []
  return [...prefixes.reverse().map((folder) => `${bucket}/managedFolders/${folder}`), bucket]
}

/** The nearest resource that can have a policy. Objects, DNS records and the versions of secrets and keys have none. */
export const policyHolderOf = (name: string): string =>
  isInBucket(name)
    ? name.replace(/^(projects\/_\/buckets\/[^/]+)\/objects\/.*/s, '$1')
    : name.replace(/\/(?:versions|cryptoKeyVersions|rrsets\/[^/]+)\/[^/]+$/, '')

/** The family of a project, a folder, an organization or a name that is too little known. */
export const ANY_FAMILY = '*'

/**
 * The outermost resource inside a project that the name lies in, such as `topics/jobs`. A policy can apply only to
 * its own family, unless that is `ANY_FAMILY`. The project is left out because it may be an ID or a number.
 */
export function familyOf(name: string): string {
  const family = /^projects\/[^/]+\/((?:(?:locations|zones|regions)\/[^/]+\/|global\/)?[^/]+\/[^/]+)/.exec(
    name,
  )?.[1]
  return family === undefined || /\*|^(?:locations|zones|regions)\/[^/]+$/.test(family) ? ANY_FAMILY : family
}
