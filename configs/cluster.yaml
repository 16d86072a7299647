# Machines of your own as a Ray cluster: ray up configs/cluster.yaml
# Put in their addresses and your login. Each needs this package, and the same token in ~/.ray/auth_token.

cluster_name: forven

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: forven

min_workers: 2
max_workers: 2

# Only the head has the workspace. Actors fill the cores, so BLAS keeps to one thread.
# Islands lower their own priority, so Ray is told to leave that of orders and reads alone.
# On a busy head, Serve's proxy can need more time to start than Serve gives it.
head_start_ray_commands:
  - ray stop
  - >-
    FORVEN_HOME=~/forven OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 RAY_worker_niceness=0
    RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S=60
    ray start --head --port 6379 --metrics-export-port 8080 --disable-usage-stats
    --autoscaling-config ~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 RAY_worker_niceness=0
    ray start --address $RAY_HEAD_IP:6379 --disable-usage-stats
