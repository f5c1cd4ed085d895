/**
 * The permissions that podmint knows, under the names of the resources on which Google judges them. Most that create
 * or list are judged on the parent. A name is relative to its project, unless it is a folder's or an organization's;
 * `*` is one part of it and `**` is the rest.
 * Names with no permission are there so that a question about them can be moved to what they lie in.
 */
export const PERMISSIONS_BY_RESOURCE: Readonly<Record<string, string>> = {
  'folders/* organizations/*': 'resourcemanager.projects.list',
  '': `
    resourcemanager.projects.delete,get,getIamPolicy,move,setIamPolicy,undelete,update
    serviceusage.services.disable,enable,get,list,use iam.serviceAccounts.create,list
    storage.buckets.create,list pubsub.topics.create,list pubsub.subscriptions.create,list
    pubsub.snapshots.create,list pubsub.schemas.create,list,validate secretmanager.secrets.create,list
    bigquery.datasets.create bigquery.jobs.create,delete,get,list,listAll,update
    bigquery.readsessions.create,getData,update logging.logEntries.create,download,list,route
    logging.privateLogEntries.list logging.logs.delete,list logging.sinks.create,delete,get,list,update
    logging.logMetrics.create,delete,get,list,update artifactregistry.repositories.create,createOnPush,list
    monitoring.timeSeries.create,list monitoring.metricDescriptors.create,delete,get,list
    monitoring.monitoredResourceDescriptors.get,list stackdriver.resourceMetadata.write telemetry.traces.write
    cloudtrace.traces.get,list,patch cloudprofiler.profiles.create,list,update
    errorreporting.errorEvents.create,delete,list cloudsql.instances.list spanner.instances.list
    bigtable.instances.list datastore.databases.create,list run.services.create,list run.jobs.create,list
    cloudtasks.queues.create,list aiplatform.endpoints.create,list aiplatform.models.list,upload
    aiplatform.batchPredictionJobs.cancel,create,get,list aiplatform.customJobs.cancel,create,get,list
    aiplatform.pipelineJobs.cancel,create,get,list aiplatform.cachedContents.create,delete,get,list
    dns.managedZones.create,list compute.projects.get compute.zones.get compute.disks.list
    compute.snapshots.create,list container.clusters.create,list`,
  'buckets/*': 'storage.buckets.delete,get,getIamPolicy,restore,setIamPolicy,update',
  'buckets/* buckets/*/managedFolders/**': `
    storage.objects.list storage.multipartUploads.list storage.folders.create,delete,get,list,rename
    storage.managedFolders.create,list`,
  'buckets/*/managedFolders/**': 'storage.managedFolders.delete,get,getIamPolicy,setIamPolicy',
  'buckets/*/objects/**': `
    storage.objects.create,delete,get,getIamPolicy,move,restore,setIamPolicy,setRetention,update
    storage.multipartUploads.abort,create,listParts`,
  'serviceAccounts/*': `
    iam.serviceAccounts.actAs,delete,disable,enable,get,getAccessToken,getIamPolicy,getOpenIdToken
    iam.serviceAccounts.implicitDelegation,setIamPolicy,signBlob,signJwt,undelete,update
    iam.serviceAccountKeys.create,delete,disable,enable,get,list`,
  'topics/*':
    'pubsub.topics.attachSubscription,delete,detachSubscription,get,getIamPolicy,publish,setIamPolicy,update',
  'subscriptions/*': 'pubsub.subscriptions.consume,delete,get,getIamPolicy,setIamPolicy,update',
  'snapshots/*': 'pubsub.snapshots.delete,get,getIamPolicy,seek,setIamPolicy,update',
  'schemas/*': 'pubsub.schemas.attach,commit,delete,get,getIamPolicy,listRevisions,rollback,setIamPolicy',
  'secrets/* locations/*/secrets/*': `
    secretmanager.secrets.delete,get,getIamPolicy,rotate,setIamPolicy,update secretmanager.versions.add,list`,
  'secrets/*/versions/* locations/*/secrets/*/versions/*':
    'secretmanager.versions.access,destroy,disable,enable,get',
  'datasets/*': `
    bigquery.datasets.delete,get,getIamPolicy,setIamPolicy,update bigquery.tables.create,list
    bigquery.models.create,list bigquery.routines.create,list`,
  'datasets/*/tables/*': `
    bigquery.tables.createSnapshot,delete,deleteSnapshot,export,get,getData,getIamPolicy,restoreSnapshot
    bigquery.tables.setIamPolicy,update,updateData`,
  'datasets/*/models/*': 'bigquery.models.delete,export,getData,getMetadata,updateData,updateMetadata',
  'datasets/*/routines/*': 'bigquery.routines.delete,get,update',
  'locations/*/buckets/*': 'logging.views.create,list',
  'locations/*/buckets/*/views/*': `
    logging.views.access,delete,get,getIamPolicy,setIamPolicy,update logging.logs.list
    logging.logEntries.list logging.privateLogEntries.list`,
  'locations/*/repositories/*': `
    artifactregistry.repositories.delete,deleteArtifacts,downloadArtifacts,exportArtifacts,get,getIamPolicy
    artifactregistry.repositories.readViaVirtualRepository,setIamPolicy,update,uploadArtifacts
    artifactregistry.packages.delete,get,list,update artifactregistry.versions.delete,get,list,update
    artifactregistry.tags.create,delete,get,list,update artifactregistry.dockerimages.get,list
    artifactregistry.files.delete,download,get,list,update,upload`,
  'instances/*': `
    cloudsql.instances.connect,create,delete,executeSql,export,get,import,login,update spanner.instances.get
    spanner.databases.create,list bigtable.instances.executeQuery,get,ping bigtable.tables.create,list`,
  'instances/*/databases/*': `
    spanner.databases.beginOrRollbackReadWriteTransaction,beginPartitionedDmlTransaction,drop,get,getDdl
    spanner.databases.beginReadOnlyTransaction,partitionQuery,partitionRead,read,select,updateDdl,write
    spanner.sessions.create,delete,get,list`,
  'instances/*/tables/*': 'bigtable.tables.delete,get,mutateRows,readRows,sampleRowKeys,update',
  'databases/*': `
    datastore.databases.delete,export,get,getMetadata,import,update
    datastore.entities.allocateIds,create,delete,get,list,update`,
  'locations/*/clusters/*': `
    alloydb.clusters.generateClientCertificate,get alloydb.users.login
    container.clusters.connect,delete,get,getCredentials,update container.pods.create,delete,get,list
    container.deployments.create,delete,get,list,update container.secrets.get,list`,
  'locations/*/clusters/*/instances/*': 'alloydb.instances.connect,executeSql,get',
  'locations/*/keyRings/*': 'cloudkms.cryptoKeys.create,list',
  'locations/*/keyRings/*/cryptoKeys/*':
    'cloudkms.cryptoKeys.get,update cloudkms.cryptoKeyVersions.create,list,useToDecrypt,useToEncrypt',
  'locations/*/keyRings/*/cryptoKeys/*/cryptoKeyVersions/*':
    'cloudkms.cryptoKeyVersions.destroy,get,useToDecrypt,useToEncrypt,useToSign,useToVerify,viewPublicKey',
  'locations/*/services/*': 'run.routes.invoke run.services.delete,get,update',
  'locations/*/jobs/*': 'run.jobs.delete,get,run,runWithOverrides,update run.executions.cancel,get,list',
  'locations/*/functions/*': 'cloudfunctions.functions.invoke',
  'locations/*/queues/*': `
    cloudtasks.queues.delete,get,pause,purge,resume,update cloudtasks.tasks.create,delete,fullView,get,list,run`,
  'locations/*/endpoints/* locations/*/publishers/*/models/*':
    'aiplatform.endpoints.delete,deploy,explain,get,predict',
  'locations/*/models/*': 'aiplatform.models.delete,get',
  'managedZones/*': `
    dns.managedZones.delete,get,getIamPolicy,setIamPolicy,update dns.changes.create,get,list
    dns.resourceRecordSets.list`,
  'managedZones/*/rrsets/*/*': 'dns.resourceRecordSets.create,delete,get,update',
  'zones/*/disks/* regions/*/disks/*': 'compute.disks.create,createSnapshot,delete,get,setLabels',
  'global/snapshots/*': 'compute.snapshots.create,delete,get,setLabels,useReadOnly',
  'locations/* zones/* logs/* jobs/* sinks/* serviceAccounts/*/keys/* databases/*/documents/**': '',
  'locations/*/repositories/*/** locations/*/queues/*/tasks/* locations/*/jobs/*/executions/*': '',
  'locations/*/batchPredictionJobs/* locations/*/customJobs/* locations/*/pipelineJobs/*': '',
  'locations/*/cachedContents/* instances/*/databases/*/sessions/*': '',
}

/**
 * Google does not say which name, type and service a condition sees for these. Most act on something that has no
 * policy, such as a log sink: its project's bindings decide, but their conditions may see the sink.
 */
export const WITH_UNKNOWN_ATTRIBUTES = `
  serviceusage.services.disable,enable,get storage.buckets.create storage.folders.create,delete,get,list,rename
  storage.managedFolders.create,list storage.multipartUploads.abort,create,listParts
  logging.logEntries.create,download,route logging.logs.delete logging.sinks.delete,get,update
  logging.logMetrics.delete,get,update monitoring.metricDescriptors.delete,get
  monitoring.monitoredResourceDescriptors.get cloudprofiler.profiles.update
  artifactregistry.repositories.createOnPush datastore.databases.create compute.zones.get compute.snapshots.create
  aiplatform.batchPredictionJobs.cancel,get
  aiplatform.customJobs.cancel,get aiplatform.pipelineJobs.cancel,get aiplatform.cachedContents.delete,get`
