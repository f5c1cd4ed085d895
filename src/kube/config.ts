import { existsSync, readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { delimiter, dirname, join, resolve } from 'node:path'
import { KubeConfig } from '@kubernetes/client-node/dist/config.js'
import { load } from 'js-yaml'
import { Failure, codeOf, messageOf } from '../core/failure.ts'

interface RawConfig {
  users?: { name?: string; user?: { tokenFile?: string } }[]
}

function readConfig(file: string, source: string): KubeConfig {
  const config = new KubeConfig()
  try {
    const text = readFileSync(file, 'utf8')
    const raw = load(text) as RawConfig | null | undefined
    if (typeof raw !== 'object' || raw === null) throw new Error('it holds no kubeconfig')
    config.loadFromString(text)
    config.makePathsAbsolute(dirname(resolve(file)))
    // The library ignores a user's `tokenFile`, but rereads one that is given as an auth provider.
    config.users = config.users.map((user) => {
      const relative = raw.users?.find(({ name }) => name === user.name)?.user?.tokenFile
      if (!relative) return user
      const authProvider = { name: 'tokenFile', config: { tokenFile: resolve(dirname(file), relative) } }
      return { ...user, token: undefined, authProvider }
    })
    return config
  } catch (error) {
    // A YAML error's full message quotes the lines around it, which may hold a key.
    const { reason, mark } = error as { reason?: string; mark?: { line: number } }
    const cause = codeOf(error) === 'ENOENT' ? 'no such file' : (reason ?? messageOf(error))
    throw new Failure('invalid', `${source} ${file}${mark ? `:${mark.line + 1}` : ''}: ${cause}`)
  }
}

function usable(config: KubeConfig, source: string): KubeConfig {
  const server = config.getCurrentCluster()?.server
  if (server === undefined) {
    throw new Failure(
      'invalid',
      `${source}: its current-context names no cluster; run kubectl config use-context`,
    )
  }
  if (!URL.canParse(server) || !/^https?:$/.test(new URL(server).protocol)) {
    throw new Failure('invalid', `${source}: the cluster's server is not an http:// or https:// URL`)
  }
  return config
}

/** For daemons: the given file, else the pod's own account. */
export function daemonConfig(file: string | undefined): KubeConfig {
  if (file !== undefined) return usable(readConfig(file, '--kubeconfig'), `--kubeconfig ${file}`)
  if (!process.env.KUBERNETES_SERVICE_HOST)
    throw new Failure('invalid', '--kubeconfig is required outside a pod')
  const config = new KubeConfig()
  config.loadFromCluster()
  return config
}

/** For people: as kubectl does, the given file, else KUBECONFIG, else ~/.kube/config, else the pod's own account. */
export function userConfig(file: string | undefined): KubeConfig {
  const listed = (process.env.KUBECONFIG || join(homedir(), '.kube', 'config'))
    .split(delimiter)
    .filter(existsSync)
  if (file !== undefined || listed.length === 0) return daemonConfig(file)
  const configs = listed.map((path) => readConfig(path, 'kubeconfig'))
  const merged = new KubeConfig()
  // Look-ups take the first entry of a name, which is kubectl's rule for merging too.
  merged.loadFromOptions({
    clusters: configs.flatMap(({ clusters }) => clusters),
    contexts: configs.flatMap(({ contexts }) => contexts),
    users: configs.flatMap(({ users }) => users),
    currentContext: configs.find(({ currentContext }) => currentContext)?.currentContext ?? '',
  })
  return usable(merged, `kubeconfig ${listed.join(delimiter)}`)
}
