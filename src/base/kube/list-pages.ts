import type { KubeApi } from './api.ts'

interface Page<T> {
  readonly items: T[] | null
  readonly metadata?: { readonly continue?: string }
}

// As in kubectl.
const PAGE_SIZE = '500'

/** Every object of a list, fetched page by page, so that only one page is in memory at a time. */
export async function* listPaged<T>(
  api: KubeApi,
  path: string,
  selectors: { readonly labelSelector?: string; readonly fieldSelector?: string } = {},
): AsyncGenerator<T> {
  const query = new URLSearchParams({ ...selectors, limit: PAGE_SIZE })
  for (;;) {
    const { items, metadata } = await api.expect<Page<T>>(`${path}?${query.toString()}`)
    yield* items ?? []
    if (!metadata?.continue) return
    query.set('continue', metadata.continue)
  }
}

/** For lists that are small, or that are needed whole. */
export async function listAll<T>(...args: Parameters<typeof listPaged>): Promise<T[]> {
  const all: T[] = []
  for await (const item of listPaged<T>(...args)) all.push(item)
  return all
}
