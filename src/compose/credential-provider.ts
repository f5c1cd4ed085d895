// The kubelet starts this for each pull that misses its cache, so it imports nothing heavy.
import { systemClock as clock } from '../core/clock.ts'
import { Failure } from '../core/failure.ts'
import { type Provider, type Site, providerFor } from '../core/provider.ts'
import type { Upstreams } from '../core/upstreams.ts'
import { GoogleExchanger } from '../google/exchanger.ts'
import { HttpClient } from '../io/http.ts'
import { readText } from '../io/streams.ts'
import { answer, exchangeToken, passToken } from '../kubelet/logins.ts'
import { MAX_REQUEST_BYTES, parseRequest } from '../kubelet/protocol.ts'
import { resolveServiceUrl } from '../kubelet/service-url.ts'

type ExchangeSettings = { readonly upstreams: Upstreams } & (
  | { readonly mode: 'google'; readonly provider: Provider }
  | { readonly mode: 'offline'; readonly site: Site; readonly clusterDns: string | undefined }
)

export type PluginSettings = { readonly username: string } & (
  ExchangeSettings | { readonly mode: 'pass-token' }
)

export function providerOf(settings: ExchangeSettings): Provider {
  return settings.mode === 'google' ? settings.provider : providerFor(settings.site)
}

async function reachableUpstreams(settings: ExchangeSettings): Promise<Upstreams> {
  if (settings.mode === 'google' || settings.clusterDns === undefined) return settings.upstreams
  const { upstreams, clusterDns } = settings
  if (clusterDns === 'auto') throw new Failure('invalid', '--cluster-dns: on a node, give the address itself')
  const [stsUrl, iamCredentialsUrl] = await Promise.all([
    resolveServiceUrl(upstreams.stsUrl, clusterDns),
    resolveServiceUrl(upstreams.iamCredentialsUrl, clusterDns),
  ])
  return { stsUrl, iamCredentialsUrl }
}

export async function answerKubelet(settings: PluginSettings, stdin: AsyncIterable<Buffer>): Promise<string> {
  const request = parseRequest(await readText(stdin, MAX_REQUEST_BYTES, "the kubelet's request"))
  const http = new HttpClient()
  const passwordFor =
    settings.mode === 'pass-token'
      ? passToken
      : exchangeToken(async () => {
          const upstreams = await reachableUpstreams(settings)
          return new GoogleExchanger({ ...upstreams, provider: providerOf(settings), http, clock })
        })
  try {
    return await answer(request, { username: settings.username, passwordFor, clock })
  } finally {
    http.close()
  }
}
