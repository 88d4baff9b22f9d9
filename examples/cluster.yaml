# A small cluster. Load it with `tenure apply examples/cluster.yaml`, and again after each edit.

nodes:
  gpu-[01-04]: # gpu-01 to gpu-04
    resources: {cpu: 64, memory: 512GiB, gpu: 8}
    attributes: {gpu.model: A100}
  cpu-[01-02]:
    resources: {cpu: 128, memory: 256GiB}

# A private quota is a guarantee. Whatever is promised to nobody forms the shared pool.
projects:
  vision:
    private: {cpu: 128, memory: 1TiB, gpu: 16}
    members: [alice, bob]
  speech:
    private: {cpu: 64, memory: 512GiB, gpu: 8}
    shared_limit: {gpu: 4} # the most that it may take from the pool
    max_lifetime: 12h # the longest that one of its shared jobs may run
    members: [carol]

# The queue `default` always exists. This one is for short tests, which go first.
queues:
  debug:
    priority: 10
    max_time_limit: 30m
    max_size: {gpu: 2}
    max_running_per_user: 1
    default_resources_per_gpu: {cpu: 8, memory: 64GiB}
