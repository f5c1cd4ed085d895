# Inheritance, tags, conditions, a custom role, impersonation and an image repository.
roles:
  projects/demo/roles/jobRunner: [pubsub.subscriptions.consume, pubsub.topics.publish]

resources:
  - name: organizations/42
  - name: folders/7
    parent: organizations/42
    tags: { 42/env: prod }
    policy:
      bindings:
        - role: roles/storage.objectViewer
          members:
            - principalSet://iam.googleapis.com/projects/1234567890/locations/global/workloadIdentityPools/demo.svc.id.goog/namespace/audit
          condition:
            title: production data, until the audit ends
            expression: resource.matchTag('42/env', 'prod') && request.time < timestamp('2030-01-01T00:00:00Z')
  - name: projects/demo
    parent: folders/7
    policy:
      bindings:
        - role: projects/demo/roles/jobRunner
          members:
            - serviceAccount:worker@demo.iam.gserviceaccount.com
  - name: projects/_/buckets/ledger
    parent: projects/demo
  - name: projects/_/buckets/scratch
    parent: projects/demo
    tags: { 42/env: test }
  - name: projects/demo/serviceAccounts/worker@demo.iam.gserviceaccount.com
    policy:
      bindings:
        - role: roles/iam.workloadIdentityUser
          members:
            - serviceAccount:demo.svc.id.goog[jobs/worker]
  - name: projects/demo/locations/us-central1/repositories/apps
    policy:
      bindings:
        - role: roles/artifactregistry.reader
          members:
            - principalSet://iam.googleapis.com/projects/1234567890/locations/global/workloadIdentityPools/demo.svc.id.goog/kubernetes.cluster/https://container.googleapis.com/v1/projects/demo/locations/us-central1/clusters/local
