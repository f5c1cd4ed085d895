/** The path of a kind of the core API, in one namespace or else in all. */
export function corePath(kind: string, namespace: string | undefined): string {
  return namespace === undefined
    ? `/api/v1/${kind}`
    : `/api/v1/namespaces/${encodeURIComponent(namespace)}/${kind}`
}
