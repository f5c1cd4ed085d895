# denied.yaml with the binding that `podmint can-i` proposes.
resources:
  - name: projects/demo
  - name: projects/_/buckets/reports
    parent: projects/demo
    policy:
      bindings:
        - role: roles/storage.objectViewer
          members:
            - principal://iam.googleapis.com/projects/1234567890/locations/global/workloadIdentityPools/demo.svc.id.goog/subject/ns/billing/sa/reporter
