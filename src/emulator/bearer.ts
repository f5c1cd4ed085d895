import { CLOUD_PLATFORM } from '../core/tokens.ts'
import type { Grant } from './access-token.ts'
import type { Backend } from './backend.ts'
import { ApiRefusal } from './errors.ts'

/** The grant behind an Authorization header. It must have the cloud-platform scope, or one of `otherScopes`. */
export async function authenticate(
  { accessTokens }: Backend,
  authorization: string | undefined,
  otherScopes: readonly string[],
): Promise<Grant> {
  const [, token = ''] = /^bearer +(\S+)$/i.exec(authorization ?? '') ?? []
  const grant = await accessTokens.read(token)
  if (grant === undefined) {
    throw new ApiRefusal(
      'UNAUTHENTICATED',
      'Request had invalid authentication credentials. Expected an unexpired access token from this podmint sts.',
    )
  }
  if (!grant.scopes.some((scope) => scope === CLOUD_PLATFORM || otherScopes.includes(scope))) {
    throw new ApiRefusal(
      'PERMISSION_DENIED',
      `Request had insufficient authentication scopes. Ask for ${CLOUD_PLATFORM}.`,
      {
        reason: 'ACCESS_TOKEN_SCOPE_INSUFFICIENT',
        domain: 'googleapis.com',
      },
    )
  }
  return grant
}
