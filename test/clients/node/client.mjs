import { setTimeout as pause } from 'node:timers/promises'
import { gcpDetector } from '@opentelemetry/resource-detector-gcp'
import { Compute, GoogleAuth, OAuth2Client } from 'google-auth-library'

const { SCOPE, AUDIENCE, OFFLINE_URL, PAUSE } = process.env

if (process.argv[2] === 'otel') {
  const attributes = Object.entries(gcpDetector.detect().attributes)
  const known = await Promise.all(attributes.map(async ([key, value]) => [key, await value]))
  console.log(JSON.stringify(Object.fromEntries(known)))
} else {
  const auth = new GoogleAuth()
  const report = {
    detected: (await auth.getClient()) instanceof Compute,
    project: await auth.getProjectId(),
    email: (await auth.getCredentials()).client_email,
    scopedToken: await new GoogleAuth({ scopes: SCOPE }).getAccessToken(),
  }
  if (AUDIENCE) {
    const { idTokenProvider } = await auth.getIdTokenClient(AUDIENCE)
    const endpoints = { oauth2FederatedSignonPemCertsUrl: `${OFFLINE_URL}/oauth2/v1/certs` }
    const idToken = await idTokenProvider.fetchIdToken(AUDIENCE)
    const ticket = await new OAuth2Client({ endpoints }).verifyIdToken({ idToken, audience: AUDIENCE })
    report.verifiedEmail = ticket.getPayload().email
  }
  report.token = await auth.getAccessToken()
  await pause(PAUSE * 1000)
  report.laterToken = await auth.getAccessToken()
  console.log(JSON.stringify(report))
}
