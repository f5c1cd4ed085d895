import { KeyObject, webcrypto } from 'node:crypto'
import { SubjectAlternativeNameExtension, X509CertificateGenerator } from '@peculiar/x509'

/** A self-signed certificate for 127.0.0.1 and the given names, which is its own CA. */
export async function selfSigned(...names: string[]) {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' }
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify'])
  const alternatives = [
    { type: 'ip', value: '127.0.0.1' } as const,
    ...names.map((value) => ({ type: 'dns', value }) as const),
  ]
  const certificate = await X509CertificateGenerator.createSelfSigned(
    {
      name: 'CN=podmint test',
      notBefore: new Date(Date.now() - 60_000),
      keys,
      signingAlgorithm: algorithm,
      extensions: [new SubjectAlternativeNameExtension(alternatives)],
    },
    webcrypto,
  )
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }) as string
  return { cert: certificate.toString('pem'), key }
}
