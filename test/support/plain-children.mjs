// tap puts its loaders into every process that a test starts. The built program must run without them.
import processOnSpawn from 'process-on-spawn'

processOnSpawn.removeAllListeners()
delete process.env.NODE_OPTIONS
