import { keepTicksFast } from './commands/heap.ts'
import { runProgram } from './commands/program.ts'

keepTicksFast()
void runProgram(process.argv.slice(2))
