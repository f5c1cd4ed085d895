// Where test/clients/run put the clients.
import { join } from 'node:path'

if (!process.env.PODMINT_CLIENTS) throw new Error('start this suite through test/clients/run')
export const installed = (path: string) => join(process.env.PODMINT_CLIENTS!, path)

export const PYTHON = installed('python/bin/python')
export const GCLOUD = installed('gcloud/bin/gcloud')

/** Lets gcloud run offline. Give it a fresh CLOUDSDK_CONFIG too. */
export const GCLOUD_ENV = {
  CLOUDSDK_PYTHON: installed('gcloud/bin/python'),
  CLOUDSDK_CORE_DISABLE_PROMPTS: 'true',
  CLOUDSDK_CORE_DISABLE_USAGE_REPORTING: 'true',
  CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK: 'true',
}
