import type { V1ObjectMeta } from '@kubernetes/client-node'
import { shellWord } from '../core/shell-word.ts'

export function kubectl(
  { namespace = 'default' }: Pick<V1ObjectMeta, 'namespace'>,
  ...words: string[]
): string {
  return ['kubectl', '-n', namespace, ...words].map(shellWord).join(' ')
}
