// Workload identity pools and their providers.
import type { Declarations } from '../../model/model.ts'
import { readPoolObject } from '../providers.ts'
import type { Instance } from './instances.ts'
import { type Names, isPool } from './names.ts'

export function readPool(into: Declarations, instance: Instance, names: Names): void {
  const { values, planned, isDestroyed, from } = instance
  if (planned === 'deleted' && !isDestroyed) return
  const provider = isPool(instance)
    ? undefined
    : {
        id: names.text(instance, 'workload_identity_pool_provider_id'),
        values: {
          attributeMapping: names.shown(instance, 'attribute_mapping'),
          attributeCondition: names.shown(instance, 'attribute_condition'),
          oidc: values.oidc,
        },
      }
  const pool = names.text(instance, 'workload_identity_pool_id')?.replace(/.*\//, '')
  const project = names.projectOf(instance)
  readPoolObject(into, {
    project,
    pool: names.sawSensitive ? undefined : pool,
    provider,
    disabled: isDestroyed || values.disabled === true,
    planned: planned !== undefined,
    from,
  })
}
