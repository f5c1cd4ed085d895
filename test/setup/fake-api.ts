import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Test } from 'tap'
import { serve } from '../support/http.ts'

/**
 * An API server that holds objects by path, with merge patches and resource versions. `before` runs
 * ahead of each request, and may give a status to refuse it with.
 */
export async function fakeApi(
  t: Test,
  objects: Record<string, any>,
  before: (method: string, path: string) => number | void = () => {},
) {
  const writes: string[] = []
  const url = await serve(t, (request, response, text) => {
    const [method, path] = [request.method!, decodeURIComponent(request.url!.split('?')[0]!)]
    const send = (status: number, body: object) => response.writeHead(status).end(JSON.stringify(body))
    const refusal = before(method, path)
    if (refusal) return send(refusal, { message: 'refused by the test' })
    const held = objects[path]
    if (method === 'GET') return held ? send(200, held) : send(404, { message: 'not found' })
    const body = JSON.parse(text)
    if (body.metadata?.resourceVersion !== held?.metadata?.resourceVersion) return send(409, {})
    const data = Object.entries({ ...held?.data, ...body.data }).filter(([, value]) => value !== null)
    objects[path] = { ...held, data: Object.fromEntries(data) }
    writes.push(path)
    return send(200, objects[path])
  })
  return { writes, objects, kubeconfig: kubeconfigFor(t, url) }
}

/** A file in a folder of its own, gone with the test. */
export function scratchFile(t: Test, name: string, text: string) {
  const folder = mkdtempSync(join(tmpdir(), 'podmint-'))
  t.teardown(() => rmSync(folder, { recursive: true }))
  writeFileSync(join(folder, name), text, { mode: 0o700 })
  return join(folder, name)
}

export function kubeconfigFor(t: Test, server: string) {
  const config = {
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    clusters: [{ name: 'test', cluster: { server } }],
    users: [{ name: 'test', user: {} }],
  }
  return scratchFile(t, 'kubeconfig', JSON.stringify(config))
}
