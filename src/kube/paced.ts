import pLimit from 'p-limit'
import type { Reader } from './client.ts'

// The API server queues a few hundred requests of one user, and refuses the rest.
const AT_ONCE = 16

/** For the lists and watches that a start or an outage sets off together. An open watch holds no place. */
export function paced(client: Reader): Reader {
  const inTurn = pLimit(AT_ONCE)
  return {
    request: (path, request) => inTurn(() => client.request(path, request)),
    stream: (path, request) => inTurn(() => client.stream(path, request)),
    liveness: () => client.liveness(),
  }
}
