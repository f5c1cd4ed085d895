// Prints what Google's client finds. Its one argument stands in for the pod's network: the source address.
import { globalAgent } from 'node:http'
import { GoogleAuth } from 'google-auth-library'

globalAgent.options.localAddress = process.argv[2]
const auth = new GoogleAuth()
const found = {
  token: await auth.getAccessToken(),
  email: (await auth.getCredentials()).client_email,
  project: await auth.getProjectId(),
}
console.log(JSON.stringify(found))
