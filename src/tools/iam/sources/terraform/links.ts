import type { Declarations } from '../../model/model.ts'
import { NOT_SHOWN, field, textIn } from '../google-objects.ts'
import type { Instance } from './instances.ts'
import type { Names } from './names.ts'

export const LINKING_TYPE = /^kubernetes_(?:(?:default_)?service_account(?:_v1)?|annotations|manifest)$/

/** Whether a mirror marks what lies at the path, or anything that holds it. */
const isMarkedAt = (mirror: unknown, path: readonly string[]): boolean =>
  path.some((_, length) => field(mirror, ...path.slice(0, length + 1)) === true)

/** A ServiceAccount that the plan makes or annotates, as Google's workload-identity module does. */
export function readLink(into: Declarations, instance: Instance, names: Names): void {
  const { type, from } = instance
  const [isManifest, isPatch] = [type === 'kubernetes_manifest', type === 'kubernetes_annotations']
  const object = isManifest
    ? names.shown(instance, 'manifest')
    : { kind: names.text(instance, 'kind'), metadata: names.shown(instance, 'metadata') }
  if (!type.includes('service_account') && field(object, 'kind') !== 'ServiceAccount') return
  const metadata = field(object, 'metadata')
  const given = isPatch ? names.shown(instance, 'annotations') : field(metadata, 'annotations')
  const annotations = Object.fromEntries(
    Object.entries(given ?? {}).filter(([key]) => key.startsWith('iam.gke.io/')),
  )
  // A secret in another annotation says nothing of the link.
  const isSecret = (...path: string[]): boolean =>
    isMarkedAt(instance.sensitive, isManifest ? ['manifest', ...path] : path)
  const annotationsAt = isPatch ? ['annotations'] : ['metadata', 'annotations']
  const hasSecretName = isSecret('metadata', 'name') || isSecret('metadata', 'namespace')
  const hasSecretLink = Object.keys(annotations).some((key) => isSecret(...annotationsAt, key))
  const isShown = given !== NOT_SHOWN && !hasSecretLink && !Object.values(annotations).includes(NOT_SHOWN)
  const name = type.includes('default_service_account') ? 'default' : textIn(metadata, 'name')
  // A namespace that is known only after apply could be any.
  const namespace =
    field(metadata, 'namespace') === NOT_SHOWN ? '*' : (textIn(metadata, 'namespace') ?? 'default')
  if (!isPatch || !isShown || Object.keys(annotations).length > 0)
    into.links.push({
      account: hasSecretName ? { namespace: '*', name: '*' } : { namespace, name: name ?? '*' },
      annotations: isShown ? annotations : undefined,
      isPatch,
      from,
    })
}
