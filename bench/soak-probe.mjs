// Loaded into the daemon by soak.ts. On SIGUSR2 it prints what is still held after a full collection.
import { createHook } from 'node:async_hooks'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { getHeapStatistics, setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'

setFlagsFromString('--expose-gc')
const collect = runInNewContext('gc')

// Node's own count of active resources leaves out timers that do not keep the process alive.
let timers = []
createHook({
  init(_id, type, _trigger, resource) {
    if (type === 'Timeout') timers.push(new WeakRef(resource))
  },
}).enable()

async function report() {
  collect()
  timers = timers.filter((timer) => timer.deref())
  await nextTurn()
  collect()
  const heap = getHeapStatistics().used_heap_size
  console.log(JSON.stringify({ heap, resident: process.memoryUsage.rss(), timers: timers.length }))
}

process.on('SIGUSR2', () => void report())
