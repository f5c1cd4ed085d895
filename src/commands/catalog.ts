import type { Command } from './command.ts'

export const SUMMARIES: Readonly<Record<string, string>> = {
  dev: 'Serve tokens on this machine, with no cluster and no Google account',
  exec: 'Run one command as a ServiceAccount',
  serve: 'Run the node daemon',
  sts: "Run the offline stand-in for Google's STS and IAM Credentials",
  'can-i': 'Ask whether a policy file grants a permission',
  whoami: 'Show the identity that the metadata server gives this caller',
  doctor: 'Find what keeps pods from getting tokens',
  'setup gcp': "Print the commands that make Google trust this cluster's tokens",
  'setup dns': 'Make metadata.google.internal resolve in pods',
  uninstall: 'Take the rules and the label off every node of a cluster',
  'credential-provider': "Answer the kubelet's request for image pull credentials",
  'node install': 'Put the image credential provider on this node',
  'node uninstall': 'Take all of podmint off this node',
}

export const GROUPS: Readonly<Record<string, string>> = {
  setup: 'Prepare Google or the cluster',
  node: 'Change this node',
}

export async function loadCommand(name: string): Promise<Command> {
  const { command } = (await import(`../commands/${name.replace(' ', '-')}.ts`)) as { command: Command }
  return command
}
