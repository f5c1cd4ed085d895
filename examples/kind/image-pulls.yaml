# A kind cluster whose kubelet uses podmint for image pulls. It needs a node image of 1.34 or later.
# `REGISTRY=HOST:PORT examples/kind/up` fills .cache/kind-node and then uses this file.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  # A worker needs the same mounts.
  - role: control-plane
    extraMounts:
      - hostPath: ./.cache/kind-node/etc/kubernetes/credential-providers
        containerPath: /etc/kubernetes/credential-providers
        readOnly: true
      - hostPath: ./.cache/kind-node/opt/credential-providers
        containerPath: /opt/credential-providers
        readOnly: true
kubeadmConfigPatches:
  - |
    kind: InitConfiguration
    nodeRegistration:
      kubeletExtraArgs:
        image-credential-provider-config: /etc/kubernetes/credential-providers
        image-credential-provider-bin-dir: /opt/credential-providers
  - |
    kind: JoinConfiguration
    nodeRegistration:
      kubeletExtraArgs:
        image-credential-provider-config: /etc/kubernetes/credential-providers
        image-credential-provider-bin-dir: /opt/credential-providers
  # Without this gate, any pod on a node can run an image that another has pulled.
  - |
    kind: KubeletConfiguration
    featureGates:
      KubeletEnsureSecretPulledImages: true
