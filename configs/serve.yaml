# The hive, its API and its console on a `ray start` cluster: serve deploy configs/serve.yaml
# docs/deployment.md has the steps.

proxy_location: HeadOnly
http_options:
  host: 127.0.0.1         # any other needs FORVEN_API_KEY and FORVEN_OPERATOR_KEY where the head was started
  port: 8003

applications:
  - name: forven
    route_prefix: /
    import_path: serve_app.deployment:application
    # The hive's settings, as in hive.yaml. Without `home`, the workspace is the head's FORVEN_HOME.
    args: {}
