// A stock registry on a node, with `podmint sts` as its token service.
import { until } from '../support/wait.ts'
import type { ClusterNode } from './harness.ts'

export const REGISTRY = '10.200.0.1:5000'
// The same storage without a login, for seeding.
const BACK_DOOR = '127.0.0.1:5001'

export function writeFile(node: ClusterNode, file: string, text: string) {
  return node.run(['sh', '-c', 'mkdir -p "${0%/*}" && cat >"$0"', file], text)
}

/** Makes the node's runtime fetch the images of `host` from `address`, over plain HTTP. */
export function routeRegistry(node: ClusterNode, host: string, address: string) {
  const hosts = `server = "http://${address}"\n[host]\n`
  return writeFile(node, `/etc/containerd/certs.d/${host}/hosts.toml`, hosts)
}

async function serveRegistry(node: ClusterNode, addr: string, auth?: object) {
  const file = `/etc/registry/${addr}.yaml`
  const storage = { filesystem: { rootdirectory: '/var/lib/registry' } }
  await writeFile(node, file, JSON.stringify({ version: '0.1', storage, http: { addr }, auth }))
  const server = node.start(['docker-registry', 'serve', file])
  await until(`the registry on ${addr}`, () => server.output().includes('listening on'), 60_000)
}

/** Each path gets a busybox image of its own, tagged `1`, that no node has yet. */
export async function startRegistry(node: ClusterNode, stsUrl: string, paths: string[]) {
  const rootcertbundle = '/etc/registry/root.pem'
  const fetchRoot = () => node.run(['busybox', 'wget', '-qO-', `${stsUrl}/registry/root.pem`])
  await writeFile(node, rootcertbundle, await until('podmint sts', fetchRoot, 60_000, 500))
  const token = { realm: `${stsUrl}/v2/token`, service: REGISTRY, issuer: 'podmint-sts', rootcertbundle }
  await Promise.all([serveRegistry(node, REGISTRY, { token }), serveRegistry(node, BACK_DOOR)])
  await routeRegistry(node, REGISTRY, REGISTRY)

  const seed = `
    work=$(buildah from --quiet "docker-archive:$SANDBOX_IMAGES/busybox.tar")
    for path; do
      buildah config --label "path=$path" "$work"
      buildah commit --quiet --tls-verify=false "$work" "docker://${BACK_DOOR}/$path:1"
    done`
  await node.run(['sh', '-ec', seed, 'sh', ...paths])
}
