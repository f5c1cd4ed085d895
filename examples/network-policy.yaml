# Lets every pod of a namespace reach podmint and the cluster's DNS. Use it where egress is denied
# by default: on its own it would deny all other egress, Google's APIs included.
#
#   kubectl -n NAMESPACE apply -f examples/network-policy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-podmint
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    # Where the intercept sends a request, which is what most network plugins judge.
    # Port 987 serves for a moment during an upgrade.
    - to:
        - ipBlock: { cidr: 169.254.169.252/32 }
        - ipBlock: { cidr: 'fd20:ce::252/128' }
      ports:
        - { protocol: TCP, port: 988 }
        - { protocol: TCP, port: 987 }
    # The address that the client dials, for plugins that judge it before it is translated.
    - to:
        - ipBlock: { cidr: 169.254.169.254/32 }
        - ipBlock: { cidr: 'fd20:ce::254/128' }
      ports:
        - { protocol: TCP, port: 80 }
    # For metadata.google.internal.
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
          podSelector:
            matchLabels: { k8s-app: kube-dns }
      ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
