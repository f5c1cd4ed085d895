// The floor: node:http sending a fixed reply, with no check of any kind.
import { createServer } from 'node:http'

const { headers, body } = JSON.parse(process.env.REPLY)
createServer({ keepAliveTimeout: 0 }, (_request, response) =>
  response.writeHead(200, headers).end(body),
).listen({
  host: '127.0.0.1',
  port: Number(process.env.PORT),
  backlog: 4096,
})
