import type { V1ConfigMap } from '@kubernetes/client-node'
import { SourcePosition } from '../../base/io/source-position.ts'
import { parseYaml } from '../../base/io/yaml-file.ts'
import type { KubeApi } from '../../base/kube/api.ts'
import { type Installation, chartLabels } from './installation.ts'
import { listAll } from '../../base/kube/list-pages.ts'
import { corePath } from './core-path.ts'
import type { Tenant } from '../../server/identity/tenants.ts'
import { tenantsIn } from '../../server/identity/tenants-file.ts'

/** The tenants that the chart has given the daemons. Undefined if it has given none. */
export async function installedTenants(
  api: KubeApi,
  { namespace }: Installation,
): Promise<Tenant[] | undefined> {
  const path = corePath('configmaps', namespace)
  const [configMap] = await listAll<V1ConfigMap>(api, path, chartLabels('tenants'))
  if (configMap === undefined) return undefined
  const [text = ''] = Object.values(configMap.data ?? {})
  return tenantsIn(
    parseYaml(text, `ConfigMap ${namespace}/${configMap.metadata?.name}`).map(
      (document) => new SourcePosition(document),
    ),
  )
}
