// Google cannot revoke one federated token. But it checks a token's roles, its account and its pool at each use.
import type { V1ServiceAccount } from '@kubernetes/client-node'
import { shellWord } from '../../base/core/shell-word.ts'
import type { Named } from '../../base/core/workload.ts'
import { type Provider, poolPath, principalsOf } from '../../base/google/provider.ts'
import { ANNOTATIONS, isGoogleAccount, isProject } from '../../base/kube/annotations.ts'
import type { InstalledSite } from './installed-site.ts'

/** A command that ends, at Google, tokens that pods already hold. */
export interface GoogleStep {
  readonly purpose: string
  readonly command: string
}

interface Members {
  /** They name this account alone. */
  readonly own: readonly string[]
  /** They name it among others. */
  readonly groups: readonly string[]
}

/**
 * Every member that can stand for the account. The cluster may not record whether `setup gcp` was given
 * --shared, so an ordinary pool has the members of both mappings.
 */
function membersOf(provider: Provider, account: Named, uid: string | undefined): Members {
  const pool = `principalSet://${poolPath(provider.projectNumber ?? '', provider.pool)}`
  const sure = principalsOf(provider, { ...account, uid: uid ?? '' }).filter(
    (member) => !member.endsWith('/'),
  )
  const own = sure.filter((member) => !member.startsWith(pool))
  const groups = [...sure.filter((member) => member.startsWith(pool)), `${pool}/*`]
  if (provider.form === 'fixed') return { own, groups }

  const { namespace, name } = account
  const providerId = provider.audience.split('/').at(-1)
  return {
    own: [...own, `${pool}/attribute.cluster_service_account/${providerId}:${namespace}:${name}`],
    groups: [
      `${pool}/attribute.namespace/${namespace}`,
      ...(uid === undefined ? [] : [`${pool}/attribute.service_account_name/${name}`]),
      `${pool}/attribute.cluster/${providerId}`,
      ...groups,
    ],
  }
}

/** Undoes what `setup gcp` grants for the annotations. Their text is the tenant's, so only exact forms pass. */
function linkSteps({ site, provider }: InstalledSite, { metadata = {} }: V1ServiceAccount): GoogleStep[] {
  const { namespace = '', name = '', uid, annotations = {} } = metadata
  const googleAccount = annotations[ANNOTATIONS.googleAccount] ?? ''
  const quotaProject = annotations[ANNOTATIONS.quotaProject] ?? ''
  if (!isGoogleAccount(googleAccount)) return []

  const fullName = `projects/-/serviceAccounts/${googleAccount}`
  const removals = (purpose: string, from: string, role: string): GoogleStep[] =>
    membersOf(provider, { namespace, name }, uid).own.map((member) => ({
      purpose: `${purpose}. If it was granted under another of its names, this finds no binding`,
      command: `gcloud ${from} --role=${role} --member=${shellWord(member)} --all --project=${shellWord(site.projectId)}`,
    }))
  return [
    ...removals(
      `Stop a stolen token of ${namespace}/${name} from getting new ones of ${googleAccount}`,
      `iam service-accounts remove-iam-policy-binding ${fullName}`,
      'roles/iam.workloadIdentityUser',
    ),
    ...(isProject(quotaProject)
      ? removals(
          `Stop ${namespace}/${name} from billing ${quotaProject}`,
          `projects remove-iam-policy-binding ${quotaProject}`,
          'roles/serviceusage.serviceUsageConsumer',
        )
      : []),
    {
      purpose: `End the access tokens of ${googleAccount}, for everyone who uses it. Check the name: the ServiceAccount's owner wrote it`,
      command: `gcloud iam service-accounts disable ${fullName}`,
    },
  ]
}

/** `accounts` are those that the target, an account or all of a namespace, stands for. */
export function stepsAtGoogle(
  installed: InstalledSite,
  target: Named,
  accounts: readonly V1ServiceAccount[],
): GoogleStep[] {
  const { site, provider } = installed
  const project = shellWord(site.projectId)
  const uid = accounts.find(({ metadata }) => metadata?.name === target.name)?.metadata?.uid
  const { own, groups } = membersOf(provider, target, uid)
  // In a search, a * at the end of a phrase matches any ending, unless it is escaped.
  const search = (phrases: readonly string[]): string =>
    `gcloud asset search-all-iam-policies --scope=projects/${project} ` +
    `--query=${shellWord(`policy:(${phrases.map((phrase) => `"${phrase}"`).join(' OR ')})`)}`
  const disablePool = {
    purpose: 'End every federated token of the pool, for all of its pods',
    command: `gcloud iam workload-identity-pools update ${provider.pool} --project=${project} --location=global --disabled`,
  }
  return [
    ...accounts.flatMap((account) => linkSteps(installed, account)),
    {
      purpose: 'Find the roles that it holds itself; its tokens lose each one that you remove',
      command: search(own.map((member) => member.replace('*]', '*'))),
    },
    {
      purpose: 'Find the roles that it shares with other ServiceAccounts',
      command: search(groups.map((member) => member.replace('*', '\\*'))),
    },
    ...(provider.form === 'ordinary' ? [disablePool] : []),
  ]
}
