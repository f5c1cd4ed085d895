// hog.mjs PORT FROM COUNT TEXT: holds COUNT loopback connections that each sent TEXT, reopening closed ones.
import { connect } from 'node:net'

const [port, localAddress, count, text] = process.argv.slice(2)
let opened = 0

function hold() {
  const socket = connect({ host: '127.0.0.1', port: Number(port), localAddress }, () => {
    if (text !== '') socket.write(text)
    if (++opened === Number(count)) console.log('holding')
  })
  socket
    .on('error', () => {})
    .on('close', () => setTimeout(hold, 10))
    .resume()
}

for (let n = 0; n < Number(count); n++) hold()
setTimeout(() => process.exit(), 60_000)
